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
    for key in dict.fromkeys(p.call.key for p in prints[-4:] if p.failed):
        runs = [at for at, p in enumerate(prints) if p.call.key == key and p.result]
        if len(runs) < limits.rechecks + trail.free or trail.kind(runs[-1]) is not Kind.REPEATED:
            continue
        keys = [result.key for at in runs if (result := prints[at].result)]
        runs = runs[max((index + 1 for index, other in enumerate(keys) if other != keys[-1]), default=0) :]
        changes = [at for at in range(runs[0] + 1, len(prints)) if trail.kind(at) in (Kind.MOVED, Kind.ITEM)]
        idle = [at for at in runs if not changes or at > changes[-1]]
        call = prints[runs[-1]].call
        if len(idle) >= limits.rechecks + trail.free:
            reason = f"The same call failed in the same way {len(idle)} times, and nothing was changed in between."
            yield among([call], verdict("recheck", reason, trail, idle))
        elif len(runs) >= limits.rounds + trail.free and changes and changes[-1] < runs[-1]:
            edits = [prints[at].call for at in changes if prints[at].call.effect is Effect.CHANGES]
            files = {edit.target for edit in edits}
            if edits and "" not in files and len(files) <= 2:
                reason = f"The same call failed in the same way {len(runs)} times, through {len(edits)} edits."
                yield _more_rounds(call, edits, verdict("recheck", reason, trail, runs))


def _more_rounds(check: CallPrint, edits: list[CallPrint], found: Verdict) -> Alarm:
    files = {edit.target for edit in edits}
    tools = frozenset(call.name for call in (check, *edits))
    return Alarm(found, tools, lambda call, _: call.key == check.key or call.target in files, yields=False)
