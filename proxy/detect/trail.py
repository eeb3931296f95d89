"""The recent steps, and what each one brought. This is where progress is defined; the rules only count."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import pairwise

from proxy.conversation import Event, Prompt, Step
from proxy.detect.calls import CallPrint, Effect
from proxy.detect.noise import clip
from proxy.detect.prints import Print, lens_of, step_print
from proxy.detect.results import SHORT, ResultPrint, measures
from proxy.detect.said import said
from proxy.policy import Policy

LOOK_BACK = 96
# A batch that has run this long was let through while its list was still in sight.
_ESTABLISHED = 32
_NUMBER = re.compile(r"[0-9]{1,15}(?:\.[0-9]{1,9})?")
_RANGE = re.compile(r"([0-9]{1,12}) ?(?:to|through|and|-|\.\.) ?\D{0,12}?([0-9]{1,12})")


class Kind(Enum):
    MOVED = auto()  # something was done, or the same question got another answer
    LEARNED = auto()  # a look or a failure showed something new
    ITEM = auto()  # the next item of a batch, whatever its answer
    NEUTRAL = auto()  # no result, or a repeat with an excuse
    WAITED = auto()  # time passed, and nothing changed
    DRIFTED = auto()  # the same call; only numbers changed, and towards no end
    GUESSED = auto()  # the last call with a word swapped, and the same empty answer
    FRUITLESS = auto()  # another call, and nothing new in its result
    REPEATED = auto()  # the same call and the same result


NEW = (Kind.MOVED, Kind.LEARNED, Kind.ITEM)
STALE = (Kind.REPEATED, Kind.FRUITLESS, Kind.GUESSED)


def prompts_before(events: Sequence[Event], start: int) -> list[Prompt]:
    """What the user said between the last call before `start` and the first call after it."""
    begin = start
    while begin > max(0, start - 6) and not getattr(events[begin - 1], "steps", None):
        begin -= 1
    found = []
    for event in events[begin : start + 6]:
        if isinstance(event, Prompt):
            found.append(event)
        elif event.steps:
            break
    return found


class Trail:
    """Steps are judged on demand, as the last one settles most requests."""

    def __init__(
        self,
        events: Sequence[Event],
        policy: Policy,
        opening: Sequence[Prompt] = (),
        allowed: frozenset[str] = frozenset(),
        most_runs: int = 0,
    ) -> None:
        self.policy = policy
        self.allowed = allowed
        self.most_runs = most_runs or policy.max_repeats
        # The limits assume 5 runs of a call. Repeats granted beyond that count towards none of them.
        self.free = max(0, self.most_runs - 5)
        self.steps: list[Step] = []
        self.owners: list[int] = []  # each step's event
        self.summaries: list[int] = []  # the number of steps before each compaction
        self.prompts = list(opening)
        self._judged: dict[int, tuple[Kind, int | None]] = {}
        steps, owners = self.steps, self.owners
        after: dict[int, str] = {}
        for index, event in enumerate(events):
            if not isinstance(event, Prompt):
                for step in event.steps:
                    steps.append(step)
                    owners.append(index)
            elif steps:
                message = said(event, policy)
                if message.summary:
                    self.summaries.append(len(steps))
                elif owners[-1] >= index - 2 and isinstance(events[index - 1], Prompt) == (owners[-1] == index - 2):
                    after[len(steps) - 1] = after.get(len(steps) - 1, "") + message.shown
                self.prompts.append(event)
        lens = lens_of(policy)
        self.prints = [step_print(step.call, step.result, lens) for step in steps]
        for at in self._habitual([at for at, text in after.items() if text]) if after else ():
            self.prints[at] = step_print(steps[at].call, f"{clip(steps[at].result or '')}\n{after[at]}", lens)

    def _habitual(self, followed: list[int]) -> list[int]:
        """The steps after which a user message is part of the result, as a browser's snapshot after each click is."""
        turns = dict(zip(self.owners, (step.call.name for step in self.steps), strict=True))
        ends, names = list(turns.values()), [self.steps[at].call.name for at in followed]
        often = {name for name in set(names) if names.count(name) > max(1, ends.count(name) // 2)}
        return [at for at, name in zip(followed, names, strict=True) if name in often]

    def kind(self, at: int) -> Kind:
        return self.judged(at)[0]

    def judged(self, at: int) -> tuple[Kind, int | None]:
        """What the step brought, and the earlier step that it is like."""
        if (found := self._judged.get(at)) is None:
            found = self._judged[at] = self._judge(at)
        return found

    def permits(self, call: CallPrint) -> bool:
        return call.key in self.allowed or f"any {call.family}" in self.allowed or self.policy.exempts(call.name)

    def _judge(self, at: int) -> tuple[Kind, int | None]:
        this = self.prints[at]
        call, result = this.call, this.result
        if result is None:
            return Kind.NEUTRAL, None
        first = max(0, at - LOOK_BACK - 3 * self.free)
        earlier = self.prints[first:at]
        twins = [(i, p.result) for i, p in enumerate(earlier, first) if p.call.gist == call.gist and p.result]
        if same := [i for i, other in twins if other.same == result.same]:
            kind, like = Kind.NEUTRAL if len(same) <= self.free else Kind.REPEATED, same[-1]
        elif alike := [(i, r) for i, r in twins if r.shape == result.shape and self._asks_same(i, call)]:
            if _advances([other for _, other in alike[-6:]] + [result], this.waits):
                return Kind.MOVED, None
            kind, like = Kind.NEUTRAL if len(alike) <= self.free else Kind.DRIFTED, alike[-1][0]
        elif _has_news(result, earlier):
            moved = any(self.prints[i].call.key == call.key for i, _ in twins)
            return Kind.MOVED if moved or not (this.failed or call.effect is Effect.LOOKS) else Kind.LEARNED, None
        elif not this.failed and any(self.prints[i].call.key == call.key for i, _ in twins):
            return Kind.MOVED, None
        else:
            kind = self._without_news(this, result, earlier, bool(twins))
            if kind in NEW:
                return kind, None
            known = (i for i in range(at - 1, first - 1, -1) if (r := self.prints[i].result) and _shares(r, result))
            like = next(known, at)
        if this.waits or any(p.call.pauses for p in earlier[-3:]):
            kind = Kind.WAITED if kind is not Kind.FRUITLESS or call.pauses or call.listens else kind
        return Kind.NEUTRAL if self.permits(call) else kind, None if like == at else like

    def _asks_same(self, at: int, call: CallPrint) -> bool:
        # An edit whose words are the same may still differ in an operator, and so may a sum.
        other = self.prints[at].call
        return other.key == call.key or (call.effect is not Effect.CHANGES and other.words == call.words)

    def _without_news(self, this: Print, result: ResultPrint, earlier: list[Print], twin: bool) -> Kind:
        """A new call whose result is already known: a silent success, an item of a batch, or a try that led nowhere."""
        call = this.call
        brief = len(result.text) <= SHORT
        acts = call.effect is Effect.CHANGES or (call.effect is Effect.RUNS and brief)
        if call.pauses or call.listens:
            return Kind.WAITED
        kin = [p.call for p in earlier if p.call.family == call.family]
        if not kin:
            return Kind.MOVED if acts and not this.failed else Kind.LEARNED
        added, dropped = call.words - kin[-1].words, kin[-1].words - call.words
        counts = bool(added) and all(word.isdigit() for word in added)
        if counts and call.pages and call.effect is not Effect.CHANGES and not self._in_range(added):
            return Kind.FRUITLESS
        if acts and not this.failed:
            return Kind.MOVED
        if twin or (this.failed and not result.absent):
            return Kind.FRUITLESS
        unused = added.difference(*(other.words for other in kin))
        swapped = call.length == kin[-1].length and bool(unused or counts)
        if counts and (not this.failed or self._in_range(added)):
            return Kind.ITEM
        if (unused and self._listed(added | dropped, earlier)) or (swapped and len(kin) > _ESTABLISHED):
            return Kind.ITEM
        if swapped and not this.failed and (brief or call.effect is Effect.RUNS):
            return Kind.GUESSED
        return Kind.FRUITLESS

    @cached_property
    def _asked(self) -> list[str]:
        return [said(prompt, self.policy).text for prompt in self.prompts]

    def _in_range(self, numbers: frozenset[str]) -> bool:
        ranges = [(int(low), int(high)) for text in self._asked for low, high in _RANGE.findall(text)]
        values = [int(word) for word in numbers if word.isascii() and len(word) < 13]
        return any(low <= value <= high for low, high in ranges for value in values)

    def _listed(self, words: frozenset[str], earlier: list[Print]) -> bool:
        """Whether one message or result names both this item and the one before it."""
        if len(words) > 12:
            return False
        ordered = sorted(words, key=len, reverse=True)
        texts = self._asked + [p.result.text for p in earlier if p.result and not p.failed]
        return any(ordered[0] in text and all(word in text for word in ordered) for text in texts)

    @cached_property
    def latest(self) -> range:
        """The steps of the last turn that have a result, or lie between two that have."""
        end = len(self.prints)
        while end and self.prints[end - 1].result is None:
            end -= 1
        return range(self.owners.index(self.owners[end - 1]), end) if end else range(0)

    @cached_property
    def stretch(self) -> list[tuple[int, Kind]]:
        """The steps since something last moved, oldest first; none if the last turn brought something new."""
        if any(self.kind(at) in NEW for at in reversed(self.latest)):
            return []
        begin = len(self.prints)
        while begin and self.kind(begin - 1) is not Kind.MOVED:
            begin -= 1
        kinds: dict[int, Kind] = {}
        for at in range(begin, len(self.prints)):
            kind, like = self.judged(at)
            if kind is Kind.REPEATED and like is not None:
                # Checking again after a change is work, and so is reading again, once, what a compaction erased.
                erased = kinds.get(like) is not Kind.NEUTRAL and any(like < cut <= at for cut in self.summaries)
                if like < begin - 1 or (erased and kinds.get(like) is not Kind.REPEATED):
                    kind = Kind.NEUTRAL
            kinds[at] = kind
        return list(kinds.items())


def _shares(one: ResultPrint, other: ResultPrint) -> bool:
    return one.pieces == other.pieces or not one.pieces.isdisjoint(other.pieces)


def _has_news(result: ResultPrint, earlier: list[Print]) -> bool:
    left = result.pieces
    if not left:
        return False
    known = [p.result.pieces for p in earlier if p.result]
    # Most results are mostly new, so one piece usually settles it.
    probe = min(left)
    if not any(probe in pieces for pieces in known):
        return True
    for pieces in reversed(known):
        if not pieces.isdisjoint(left) and not (left := left - pieces):
            return False
    return True


def _advances(results: list[ResultPrint], waits: bool) -> bool:
    """Whether some number in these results, which differ only in numbers, keeps going one way."""
    rows = [[float(number) for number in _NUMBER.findall(result.text)] for result in results]
    if len({len(row) for row in rows}) > 1:
        return True
    for column in zip(*rows, strict=True):
        moves = [after - before for before, after in pairwise(column)]
        if moves[-1] and (min(moves) >= 0 or max(moves) <= 0):
            # A number that goes up by one with each call, towards no stated end, may only be counting the calls.
            if waits or set(moves) != {1} or measures(results[-1].text):
                return True
    return False
