"""The breaker's state, read from a history one event at a time.

closed      anything else                                        each reply is judged
open        a refusal, then only hidden turns and our answers    the model is not asked
half-open   a refusal or a stall, then a person's turn           the refused call may run once more

Nothing lives here that the events and the policy do not decide.
"""

import re
from dataclasses import dataclass, replace

from proxy import detect, prompts
from proxy.breaker import repeats, wording
from proxy.conversation import Event, Prompt, Turn
from proxy.detect import caps
from proxy.policy import Policy

_DIGITS = re.compile(r"\d+")
# A message leads straight back to a refusal if no more turns than this lie between, and none brought anything new.
_STRAIGHT_BACK = 8


@dataclass
class Tally:
    """What outlives the events that caused it, should a compaction erase them."""

    calls: int = 0  # since a person's last turn
    turns: int = 0  # likewise
    lifetime: int = 0  # all calls
    age: int = 0  # all turns
    heard: int = 0  # a person's turns
    off: bool = False
    allowed: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Stall:
    """A stalled stretch that a person's turn has ended: somewhere in `events[start:end]`, up to its end."""

    start: int
    end: int


class State:
    def __init__(self, policy: Policy, tally: Tally | None = None) -> None:
        self.policy = policy
        self.tally = replace(tally) if tally else Tally()
        self.events: list[Event] = []
        self.refusals: list[tuple[str, str]] = []  # rule and paragraph of those that stand; any means open
        self.person: int | None = None  # the last message that may be a person's, if it gives a call another run
        self.rival = -1  # the unknown message before that one, if both came amid calls
        self.stalls: list[Stall] = []
        self.commands: list[Prompt] = []
        self._fresh = 0  # where repeats are counted from
        self._resumed: int | None = None  # the last person's turn that followed a refusal
        self._last_turn = -1
        self._refused_at = -1  # the first of the latest refusals
        self._turns_since_resumed = 0
        self._resumed_with = ""
        self._learned: set[str] = set()  # hidden turns of an unknown harness
        self._said = ("", "")  # before the turn before last, and before the last turn
        self._saying = ""  # since the last turn
        self._aside = -1
        self._asides: set[str] = set()

    @property
    def start(self) -> int:
        """Where repeats are counted from. After a refusal, it takes a person's turn and then progress to move it."""
        resumed = self._resumed
        if resumed is None or resumed < self._fresh or self._last_turn < resumed:
            return self._fresh
        if self._turns_since_resumed > 100 or detect.last_progress(self.events, self.policy) > resumed:
            return resumed
        return self._fresh

    def feed(self, event: Event) -> None:
        if isinstance(event, Turn):
            self._turn(event)
        else:
            self._prompt(event)
        self.events.append(event)

    def _turn(self, turn: Turn) -> None:
        tally = self.tally
        self._said, self._saying = (self._said[1], self._saying), ""
        tally.age += 1
        if not turn.steps and (refusal := wording.refusal_in(turn)):
            if not self.refusals:
                self._refused()
            self.refusals.append(refusal)
        else:
            self.refusals.clear()
            self._turns_since_resumed += 1
            tally.turns += 1
            tally.calls += len(turn.steps)
            tally.lifetime += len(turn.steps)
        self._last_turn = len(self.events)

    def _refused(self) -> None:
        self._refused_at = len(self.events)
        # A harness that reads calls from text gives the same automatic answer to each turn, and will to a refusal.
        if self._said[0] == self._said[1] and not self._follows_calls():
            self._learned.add(self._said[1])
        if self._resumed is None or self._turns_since_resumed > _STRAIGHT_BACK:
            return
        if self._turns_since_resumed <= 1 or detect.last_progress(self.events, self.policy) < self._resumed:
            self._learned.add(self._resumed_with)

    def _follows_calls(self) -> bool:
        last = self.events[self._last_turn] if self._last_turn >= 0 else None
        return isinstance(last, Turn) and bool(last.steps)

    def _prompt(self, prompt: Prompt) -> None:
        if command := prompts.command_of(prompt, self.policy):
            self._command(command, prompt)
        elif not prompts.is_hidden(prompt, self.policy):
            text = prompts.own_text(prompt)
            # A harness may number its rounds, or stamp them with the time.
            self._saying = _DIGITS.sub("0", text if len(text) < 600 else text[:300] + text[-300:])
            if self._follows_calls():
                self._amid_calls()
            elif not self.refusals or self._saying not in self._learned:
                self._person()

    def _command(self, command: str, prompt: Prompt) -> None:
        tally = self.tally
        if command == "allow":
            tally.allowed |= self._flagged()
        else:
            tally.off = command == "off"
        self.commands.append(prompt)
        if command == "on":
            self._fresh = len(self.events)
        self._saying = ""
        self._person(heal=command == "on")

    def _flagged(self) -> frozenset[str]:
        """What the latest refusal was about or, if it was sent as an error, what would be refused now."""
        tally = self.tally
        recent = self._refused_at >= 0 and (self.refusals or self._resumed is not None) and not self._follows_calls()
        events = self.events[: self._refused_at] if recent else self.events
        pattern = detect.assess(events, min(self.start, len(events)), self.policy, tally.allowed).pattern
        cap = caps.reached(self.policy, tally.calls, tally.turns, tally.lifetime, tally.allowed)
        return pattern | {rule for rule, _ in self.refusals if rule == "runaway"} | (cap.pattern if cap else set())

    def _person(self, heal: bool = True) -> None:
        here = len(self.events)
        if self.refusals or self._follows_calls():
            if self.refusals:
                self._stalled(self._refused_at, heal)
            self._fresh = self.start
            self._resumed, self._resumed_with, self._turns_since_resumed = here, self._saying, 0
            self.person, self.rival = here, -1
            self.refusals.clear()
        elif self._resumed is None or self._resumed < self._last_turn:
            self._fresh, self.person, self._resumed = here, None, None
        self.tally.heard += 1
        self.tally.calls = self.tally.turns = 0

    def _amid_calls(self) -> None:
        """An interruption looks like a harness's own reminder, so it counts for less than a person's turn."""
        here, tally = len(self.events), self.tally
        if self._aside > self._last_turn:
            self._asides.add(self._saying)
            self._aside = here
            return
        lone = not self._said[1] or self._aside < 0
        lone = lone and self._saying not in self._asides
        self._asides.add(self._saying)
        self.person, self.rival, self._aside = here, self._aside, here
        if not lone:
            return
        # An error leaves no refusal in the history, so this is the only way that a person can follow one.
        tally.heard += self.policy.on_stop == "error"
        stalled = self._interrupts_a_stall()
        if stalled or caps.reached(self.policy, tally.calls, tally.turns, 0, tally.allowed):
            tally.calls = tally.turns = 0
        if stalled:
            self._stalled(here, heal=True)

    def _interrupts_a_stall(self) -> bool:
        if not repeats.likely(self.events):
            return False
        # The result of an interrupted call says so, and is new for that reason alone.
        for events in (self.events, self.events[: self._last_turn]):
            if detect.assess(events, min(self.start, len(events)), self.policy, self.tally.allowed).pattern:
                return self.rival < repeats.stretch(events, self._fresh, len(events), self.policy).start
        return False

    def _stalled(self, end: int, heal: bool) -> None:
        start = self.stalls[-1].end if self.stalls else 0
        self.stalls.append(Stall(start if heal else end, end))
