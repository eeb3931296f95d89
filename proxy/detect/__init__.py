"""Tells loops from work: events in, verdict out. It knows no wire format, and its caches never change a verdict.

noise, calls, results   what a call and its result are, without what changes by itself
prints                  both together, cached
said, languages         what a user message means, and the words for it beyond English
variation, trend        whether a call is the next item of a batch, and whether a number is getting somewhere
trail                   what each step brought: the definition of progress
rules/                  when there has been too little of it, and which calls would continue the loop
alarm, verdict          the rules' limits and findings, and the evidence for a refusal
assessment              all the rules on one history: the way in
caps, runaway           apart from progress: plain counts, and loops inside one reply
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from proxy.config.policy import Policy
from proxy.conversation import Call, Event, Step
from proxy.detect.assessment import Assessment
from proxy.detect.exemptions import exemption_for, is_exempt
from proxy.detect.noise import clip
from proxy.detect.prints import call_print, lens_of, step_print
from proxy.detect.trail import LOOK_BACK, NEW, Trail, prompts_before
from proxy.detect.verdict import Verdict

__all__ = [
    "Assessment",
    "Mark",
    "Verdict",
    "assess",
    "call_key",
    "clip",
    "exemption_for",
    "is_exempt",
    "last_progress",
    "marks",
    "step_key",
]


def call_key(call: Call, policy: Policy) -> Hashable:
    """Equal for calls of one tool with the same significant arguments."""
    return call_print(call, lens_of(policy)).key


def step_key(step: Step, policy: Policy) -> Hashable | None:
    """Equal for the same call with the same result, noise aside. None if the result is unknown."""
    this = step_print(step.call, step.result, lens_of(policy))
    return this.result and (this.call.key, this.result.key)


@dataclass(frozen=True, slots=True)
class Mark:
    new: bool
    like: int | None  # the index of the earlier step that it repeats


def marks(events: Sequence[Event], policy: Policy) -> list[Mark]:
    """One mark for each step."""
    trail = Trail(events, policy, prompts_before(events, 0))
    return [Mark(kind in NEW, like) for kind, like in map(trail.judged, range(len(trail.steps)))]


def last_progress(events: Sequence[Event], policy: Policy) -> int:
    """The index of the last event that brought something new, or -1."""
    end = len(events)
    while end > 0:
        # Each part is read with the one before it, so that its first steps have a past.
        begin = max(0, end - 2 * LOOK_BACK)
        trail = Trail(events[begin:end], policy, prompts_before(events, 0))
        end = begin and end - LOOK_BACK
        for at in reversed(range(len(trail.steps))):
            if begin + trail.owners[at] >= end and trail.kind(at) in NEW:
                return begin + trail.owners[at]
    return -1


def assess(
    events: Sequence[Event], start: int, policy: Policy, allowed: frozenset[str] = frozenset(), system: str = ""
) -> Assessment:
    """What the next reply may not do. Calls count from `events[start]` on; `allowed` holds patterns to let through."""
    return Assessment(events, start, policy, allowed, system)
