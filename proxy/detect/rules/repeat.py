"""A call that returned the same result several times, with nothing new in between, will return it again."""

from collections.abc import Iterator

from proxy.detect.alarm import Alarm, Limits, verdict
from proxy.detect.calls import CallPrint
from proxy.detect.trail import NEW, Kind, Trail


def check(trail: Trail, limits: Limits) -> Iterator[Alarm]:
    runs: dict[str, list[int]] = {}
    # The run before the stretch was news, and counts as the first.
    first = trail.stretch[0][0] - 1 if trail.stretch else len(trail.prints) - (trail.most_runs == 1)
    for at in reversed(range(max(first, 0), len(trail.prints))):
        this, kind = trail.prints[at], trail.kind(at)
        if this.result:
            same = runs.setdefault(this.call.key, [])
            last = trail.prints[same[0]].result if same else this.result
            if last and last.same == this.result.same:
                same.append(at)
        if kind in NEW or kind is Kind.DRIFTED:
            break
    for same in runs.values():
        if len(same) >= min(2, trail.most_runs) and trail.kind(same[0]) is not Kind.WAITED and not trail.lets(same[0]):
            yield _alarm(trail, same[::-1])


def _alarm(trail: Trail, same: list[int]) -> Alarm:
    called = trail.prints[same[-1]].call
    left = trail.most_runs - len(same)

    def continues(call: CallPrint, earlier: list[CallPrint]) -> bool:
        return call.key == called.key and sum(other.key == call.key for other in earlier) >= left

    reason = f"The same call returned the same result {len(same)} times, with nothing new in between."
    if left > 0:
        reason = f"{reason[:-1]}, and this reply asks for it more than {left} more time{'s' * (left > 1)}."
    return Alarm(verdict("repeat", reason, trail, same), frozenset({called.name}), continues, armed=left <= 0)
