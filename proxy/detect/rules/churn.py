"""Overwriting one file or plan again and again, without ever using it, is busywork however much the words change."""

from collections.abc import Iterator

from proxy.detect.alarm import Alarm, Limits, verdict
from proxy.detect.trail import Trail


def check(trail: Trail, limits: Limits) -> Iterator[Alarm]:
    prints = trail.prints
    last = prints[-1].call
    if not last.overwrites or trail.permits(last):
        return
    begin = len(prints) - 1
    while begin and prints[begin - 1].call.overwrites and prints[begin - 1].call.target == last.target:
        begin -= 1
    run = [at for at in range(begin, len(prints)) if prints[at].result]
    # A tool that answers each version with something else to say is checking it.
    answers = {result.shape for at in run if (result := prints[at].result)}
    if len(run) >= limits.rewrites + trail.free and len(answers) <= 2:
        reason = f"The same thing was overwritten {len(run)} times in a row, with no other call in between."
        yield Alarm(
            verdict("churn", reason, trail, run, varied=True),
            frozenset({last.name}),
            lambda call, _: call.overwrites and call.target == last.target,
        )
