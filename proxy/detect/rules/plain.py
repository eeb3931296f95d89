"""`detector: plain`: the same call with the same result, counted in a sliding window whatever lies in between.

It is easy to predict, and it stops an agent that reruns a failing test after each of its edits.
"""

from collections.abc import Iterator

from proxy.detect.alarm import Alarm, among
from proxy.detect.trail import Trail
from proxy.detect.verdict import Verdict


def check(trail: Trail) -> Iterator[Alarm]:
    policy = trail.policy
    window = max(policy.repeat_window, policy.max_repeats)
    runs: dict[str, list[tuple[int, str]]] = {}
    for at in range(max(0, len(trail.prints) - window), len(trail.prints)):
        if result := trail.prints[at].result:
            runs.setdefault(trail.prints[at].call.key, []).append((at, result.key))
    for key, results in runs.items():
        same = [at for at, result in results if result == results[-1][1]]
        call = trail.prints[same[-1]].call
        if len(same) >= policy.max_repeats and not trail.permits(call):
            steps = tuple(trail.steps[at] for at in same)
            reason = f"The same call returned the same result {len(same)} times within the last {window} calls."
            alarm = among([call], Verdict("repeat", reason, steps, steps[-1], frozenset({key})))
            yield Alarm(alarm.verdict, alarm.tools, alarm.continues, yields=False)
