"""A cycle can be longer than the look-back. Then only exact laps show it, and they are cheap to find."""

from collections.abc import Iterator

from proxy.conversation import Turn
from proxy.detect.alarm import Alarm, Thresholds, among
from proxy.detect.exemptions import is_exempt
from proxy.detect.facts import call_facts, masks_of, step_facts
from proxy.detect.progress import WINDOW, Progress
from proxy.detect.verdict import Verdict

# Shorter cycles are the stall rule's.
_SHORTEST = 24
_LONGEST = 1000
_TRIES = 4


def check(run: Progress, thresholds: Thresholds) -> Iterator[Alarm]:
    if (
        len(run.facts) < WINDOW
        or run.facts[-1].waits
        or len({p.call.key for p in run.facts[-_SHORTEST:]}) < _SHORTEST // 2
    ):
        return
    events = run.events[max(run.start, len(run.events) - 2 * _LONGEST) :]
    steps = [step for event in events if type(event) is Turn for step in event.steps]
    masks, count = masks_of(run.policy), len(steps)
    # Two calls in a row rule out nearly every period.
    last, before = steps[-1].call.arguments, steps[-2].call.arguments
    periods = [
        count - 1 - at
        for at in range(count // 2 - 1, count - _SHORTEST)
        if steps[at].call.arguments == last and steps[at - 1].call.arguments == before
    ]
    for period in periods[::-1][:_TRIES]:
        for at in range(count - 1, count - 1 - period, -1):
            now, then = (step_facts(step.call, step.result, masks) for step in (steps[at], steps[at - period]))
            if not (now.result and then.result and (now.call.key, now.result.key) == (then.call.key, then.result.key)):
                break
        else:
            lap = steps[-period:]
            calls = [call_facts(step.call, masks) for step in lap]
            granted = (
                run.spare_runs(-1) or any(map(run.permits, calls)) or any(is_exempt(s.call, run.policy) for s in lap)
            )
            if len({call.key for call in calls}) >= _SHORTEST // 2 and not granted:
                reason = f"The last {period} calls repeated the {period} before them, with the same results."
                keys = frozenset(call.key for call in calls)
                yield among(calls, Verdict("cycle", reason, tuple(lap), lap[-1], keys))
            return
