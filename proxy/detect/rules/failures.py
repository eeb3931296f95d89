"""A run of nothing but failures is a loop even if every call is new.

When the errors recur, more tries of the same kind are refused. When one approach after another has failed for long,
whatever comes next is refused: a model that cannot get through will otherwise try anything.
"""

from collections.abc import Iterator

from proxy.detect.alarm import Alarm, Limits, among, verdict
from proxy.detect.trail import Kind, Trail


def check(trail: Trail, limits: Limits) -> Iterator[Alarm]:
    end = begin = trail.latest.stop
    while begin and (trail.prints[begin - 1].failed or trail.prints[begin - 1].result is None):
        begin -= 1
    if end - begin < limits.errors:
        return
    run: list[int] = []
    for at in range(begin, end):
        kind = trail.kind(at)
        if kind is Kind.MOVED:
            run.clear()
        elif kind not in (Kind.NEUTRAL, Kind.WAITED, Kind.ITEM) and not trail.lets(at):
            if kind is Kind.LEARNED and trail.is_item(at):
                continue
            run.append(at)
    # Calls made at once are one try: the model had seen none of their results.
    tries = len({trail.owners[at] for at in run})
    if tries >= limits.failures:
        found = verdict("failures", f"The last {len(run)} calls all failed.", trail, run, varied=True)
        yield Alarm(found, None, lambda call, earlier: True, yields=False)
    recurring = [at for at in run if trail.kind(at) in (Kind.REPEATED, Kind.FRUITLESS)]
    if tries >= limits.errors and len(recurring) >= limits.errors // 2 and trail.stretch:
        calls = [trail.prints[at].call for at in run]
        varied = [trail.prints[at].call for at in recurring if trail.kind(at) is not Kind.REPEATED]
        reason = f"The last {len(run)} calls all failed, {len(recurring)} of them with an error seen before."
        yield among(calls, verdict("failures", reason, trail, run), varied if len(varied) >= 3 else None)
