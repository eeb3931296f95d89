"""A cycle can be longer than the look-back. Then only exact laps show it, and they are cheap to find."""

from collections.abc import Iterator, Sequence

from proxy.conversation import Event, Turn
from proxy.detect.alarm import Alarm, among
from proxy.detect.prints import call_print, lens_of, step_print
from proxy.detect.trail import Trail
from proxy.detect.verdict import Verdict

# Shorter cycles are the stall rule's.
_SHORTEST = 24
_LONGEST = 1000
_TRIES = 4


def check(events: Sequence[Event], trail: Trail) -> Iterator[Alarm]:
    if trail.free or trail.prints[-1].waits or len({p.call.key for p in trail.prints[-_SHORTEST:]}) < _SHORTEST // 2:
        return
    steps = [step for event in events[-2 * _LONGEST :] if type(event) is Turn for step in event.steps]
    if len(steps) < 2 * _SHORTEST:
        return
    lens, count = lens_of(trail.policy), len(steps)
    # Two calls in a row rule out nearly every period.
    last, before = steps[-1].call.arguments, steps[-2].call.arguments
    periods = [
        count - 1 - at
        for at in range(count // 2 - 1, count - _SHORTEST)
        if steps[at].call.arguments == last and steps[at - 1].call.arguments == before
    ]
    for period in periods[::-1][:_TRIES]:
        for at in range(count - 1, count - 1 - period, -1):
            now, then = (step_print(step.call, step.result, lens) for step in (steps[at], steps[at - period]))
            if not (now.result and then.result and (now.call.key, now.result.key) == (then.call.key, then.result.key)):
                break
        else:
            lap = steps[-period:]
            calls = [call_print(step.call, lens) for step in lap]
            if len({call.key for call in calls}) >= _SHORTEST // 2 and not any(map(trail.permits, calls)):
                reason = f"The last {period} calls repeated the {period} before them, with the same results."
                keys = frozenset(call.key for call in calls)
                yield among(calls, Verdict("cycle", reason, tuple(lap), lap[-1], keys))
            return
