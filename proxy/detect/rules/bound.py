"""The bound on every loop: it ends once many steps have brought next to nothing, whatever they looked like.

The other rules stop sooner where they are sure. This one needs to recognise nothing.
"""

from collections.abc import Iterator
from dataclasses import replace

from proxy.detect.alarm import Alarm, Thresholds, among, verdict
from proxy.detect.progress import NEW, Outcome, Progress

_MOST_NEW = 2
# A clearly different call still runs, but only so many that bring nothing either.
_WAYS_OUT = 5


def check(run: Progress, thresholds: Thresholds) -> Iterator[Alarm]:
    idle: list[int] = []
    new = 0
    for at, outcome in run.backwards((Outcome.CHANGED,)) if run.stuck else ():
        if outcome in NEW:
            if new == _MOST_NEW:
                break
            new += 1
        elif outcome not in (Outcome.EXCUSED, Outcome.WAITED):
            idle.insert(0, at)
        if len(idle) + new == thresholds.bound + _WAYS_OUT:
            break
    count = len(idle) + new
    # Calls made at once are one try: the model had seen none of their results.
    if count < thresholds.bound or len({run.turns[at] for at in idle}) < 3:
        return
    calls = [run.facts[at].call for at in idle]
    uses = {call.key: [other.key for other in calls].count(call.key) for call in calls}
    varied = [call for call in calls if uses[call.key] == 1]
    if len(varied) < 3:
        rule, what, varied = "drift", "repeated earlier ones, and only ids or numbers changed in their results", []
    else:
        rule, what = "no-progress", "brought nothing new, though the arguments varied"
    reason = f"{len(idle)} of the last {count} calls {what}." if new else f"The last {count} calls {what}."
    found = verdict(rule, reason, run, idle, varied=bool(varied))
    alarm = among(calls, found, varied)
    yield alarm if count < thresholds.bound + _WAYS_OUT else replace(alarm, continues=lambda call, earlier: True)
