"""A check that keeps failing in the same way shows that the work around it is not helping.

With only reading in between, it could not have changed. With edits in between, it is normal for several rounds, so it
takes many more, and edits that move on to other files start the count again.
"""

from collections.abc import Iterator

from proxy.detect.alarm import Alarm, Limits, among, verdict
from proxy.detect.calls import CallPrint, Effect
from proxy.detect.trail import Kind, Trail
from proxy.detect.verdict import Verdict


def check(trail: Trail, limits: Limits) -> Iterator[Alarm]:
    prints = trail.prints
    if len(prints) < limits.rechecks:
        return
    for key in dict.fromkeys(p.call.key for p in prints[-4:] if p.failed):
        runs = [(at, p.result.key) for at, p in enumerate(prints) if p.call.key == key and p.result]
        other = max((at for at, result in runs if result != runs[-1][1]), default=-1)
        same = [at for at, _ in runs if at > other]
        if len(same) < limits.rechecks + trail.free:
            continue
        call = prints[same[-1]].call
        moved = (at for at in range(len(prints) - 1, same[0], -1) if trail.kind(at) in (Kind.MOVED, Kind.ITEM))
        change = next(moved, -1)
        idle = [at for at in same if at > change]
        if not idle or trail.kind(same[-1]) is not Kind.REPEATED:
            continue
        if len(idle) >= limits.rechecks + trail.free:
            reason = f"The same call failed in the same way {len(idle)} times, and nothing was changed in between."
            yield among([call], verdict("recheck", reason, trail, idle))
        elif len(same) >= (rounds := limits.rounds + trail.free):
            edits = [p.call for p in prints[same[-rounds] :] if p.call.effect is Effect.CHANGES and not p.call.muses]
            files = {edit.target for edit in edits}
            if edits and "" not in files and len(files) <= 2:
                reason = f"The same call failed in the same way {rounds} times, through {len(edits)} edits."
                yield _more_rounds(call, edits, verdict("recheck", reason, trail, same[-rounds:]))


def _more_rounds(check: CallPrint, edits: list[CallPrint], found: Verdict) -> Alarm:
    files = {edit.target for edit in edits}
    tools = frozenset(call.name for call in (check, *edits))
    return Alarm(found, tools, lambda call, _: call.key == check.key or call.target in files, yields=False)
