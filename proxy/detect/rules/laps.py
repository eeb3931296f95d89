"""A cycle can be longer than the look-back. Then only exact laps show it, and they are cheap to find."""

from collections.abc import Iterator, Sequence

from proxy.conversation import Event, Turn
from proxy.detect.alarm import Alarm, among
from proxy.detect.prints import call_print, lens_of, step_print
from proxy.detect.trail import LOOK_BACK, Trail
from proxy.detect.verdict import Verdict

_LONGEST = 1000
_TRIES = 4


def check(events: Sequence[Event], trail: Trail) -> Iterator[Alarm]:
    steps = [step for event in events[-2 * _LONGEST :] if isinstance(event, Turn) for step in event.steps]
    if len(steps) < LOOK_BACK or trail.free or trail.prints[-1].waits:
        return
    lens, last, count = lens_of(trail.policy), steps[-1].call, len(steps)
    # Shorter cycles are the stall rule's.
    behind = steps[count // 2 - 1 : count - LOOK_BACK // 2]
    periods = [
        count - 1 - at for at, step in enumerate(behind, count // 2 - 1) if step.call.arguments == last.arguments
    ]
    for period in periods[::-1][:_TRIES]:
        for at in range(count - 1, count - 1 - period, -1):
            now, then = (step_print(step.call, step.result, lens) for step in (steps[at], steps[at - period]))
            if not (now.result and then.result and (now.call.key, now.result.key) == (then.call.key, then.result.key)):
                break
        else:
            lap = steps[-period:]
            calls = [call_print(step.call, lens) for step in lap]
            if len({call.key for call in calls}) >= LOOK_BACK // 2 and not any(map(trail.permits, calls)):
                reason = f"The last {period} calls repeated the {period} before them, with the same results."
                keys = frozenset(call.key for call in calls)
                yield among(calls, Verdict("cycle", reason, tuple(lap), lap[-1], keys))
            return
