"""Joins the breaker's state with the rules: what may be refused after this history, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from proxy import detect
from proxy.breaker import wording
from proxy.breaker.state import State
from proxy.conversation import Call, Event, Prompt, Turn
from proxy.detect import caps
from proxy.detect.runaway import Watcher
from proxy.detect.verdict import Verdict

Prose = Literal["text", "reasoning", "arguments"]


@dataclass
class Orders:
    """What an operator or the judge has said about a conversation from outside it."""

    allowed: frozenset[str] = frozenset()
    allowed_at: int = -1  # the conversation's age at the time: a refusal up to then no longer stands
    stop_rule: str = ""
    stop_reason: str = ""
    stop_heard: int = -1  # how often a person had spoken by then: their next turn lifts the stop


@dataclass(frozen=True)
class Barred:
    """Why the model is not to be asked."""

    verdict: Verdict
    said_before: str = ""  # a standing refusal, which is said again and is no new incident
    as_error: bool = False


class Breaker:
    def __init__(self, state: State, orders: Orders | None = None) -> None:
        self.state = state
        self.policy = state.policy
        self.orders = orders or Orders()
        self.allowed = state.tally.allowed | self.orders.allowed
        self.active = self.policy.mode != "off" and not state.tally.off

    @cached_property
    def assessment(self) -> detect.Assessment:
        return detect.assess(self.state.events, self.state.start, self.policy, self.allowed)

    @property
    def standing(self) -> list[tuple[str, str]]:
        """The refusals that keep the breaker open, each as its rule and its paragraph."""
        refusals = self.state.refusals
        lifted = self.state.tally.age - len(refusals) < self.orders.allowed_at
        if not self.active or lifted:
            return []
        return [(rule, wording.repeated(text, guessed=self.state.guessed)) for rule, text in refusals]

    @property
    def ordered(self) -> Verdict | None:
        """A stop from outside that no person has answered yet."""
        orders = self.orders
        stands = orders.stop_rule and orders.stop_heard == self.state.tally.heard
        return Verdict(orders.stop_rule, orders.stop_reason) if stands else None

    @property
    def barred(self) -> Barred | None:
        if standing := self.standing:
            rule, paragraph = standing[0]
            return Barred(Verdict(rule, ""), paragraph, as_error=len(standing) > 1)
        return Barred(ordered) if (ordered := self.ordered) else None

    @property
    def wary(self) -> bool:
        """Whether the history alone could have a call refused."""
        return self.may_refuse("", ())

    def may_refuse(self, name: str, earlier: Sequence[Call], older: int = 0) -> bool:
        """Whether a call whose name starts like this could be refused, whatever its arguments turn out to be."""
        return self.active and bool(self._cap(len(earlier) + older) or self.assessment.may_refuse(name, earlier))

    def judge(self, call: Call, earlier: Sequence[Call], older: int = 0) -> Verdict | None:
        """`earlier` are the reply's latest calls, and `older` counts those before them."""
        if not self.active:
            return None
        return self._cap(len(earlier) + older) or self._unless_half_open(self.assessment.judge(call, earlier))

    def judge_text(self, text: str) -> Verdict | None:
        return self._unless_half_open(self.assessment.judge_text(text)) if self.active else None

    def watcher(self, kind: Prose) -> Watcher | None:
        watched = self.active and self.policy.runaway and "runaway" not in self.allowed
        return Watcher(kind, self._was_given) if watched else None

    def _cap(self, more: int) -> Verdict | None:
        tally = self.state.tally
        return caps.reached(self.policy, tally.calls + more, tally.turns, tally.lifetime + more, self.allowed)

    def _unless_half_open(self, verdict: Verdict | None) -> Verdict | None:
        """A person may have fixed something, so what was refused gets one run after their turn."""
        state = self.state
        if verdict is None or state.person is None:
            return verdict
        evidence = {id(step) for step in verdict.steps}

        def shows(events: Sequence[Event]) -> bool:
            turns = [event for event in events if isinstance(event, Turn)]
            return any(id(step) in evidence for turn in turns for step in turn.steps) if evidence else bool(turns)

        ran_again = shows(state.events[state.person :])
        # Some harnesses add a message after every result, so only the first amid a stall can be a person's.
        not_first = shows(state.events[: state.rival + 1])
        return verdict if ran_again or not_first else None

    def _was_given(self, passage: str) -> bool:
        return any(passage in text for text in self._given())

    def _given(self) -> Iterator[str]:
        for event in reversed(self.state.events):
            if isinstance(event, Prompt):
                yield from event.parts
            else:
                yield from (step.result for step in event.steps if step.result)
