"""A gauge that wanders, or a counter that only counts the calls, makes each result look new.

Such numbers can also be the point of the call, so this rule waits much longer than the one for exact repeats.
"""

from collections.abc import Iterator
from itertools import takewhile

from proxy.detect.alarm import Alarm, Limits, among, verdict
from proxy.detect.trail import NEW, STALE, Kind, Trail


def check(trail: Trail, limits: Limits) -> Iterator[Alarm]:
    quiet = takewhile(lambda step: step[1] not in NEW, reversed(trail.stretch))
    run = [at for at, kind in quiet if kind is Kind.DRIFTED or kind in STALE][::-1]
    if len(run) >= limits.drift and any(trail.kind(at) is Kind.DRIFTED for at in run):
        reason = f"The last {len(run)} calls repeated earlier ones, and only numbers changed in their results."
        yield among([trail.prints[at].call for at in run], verdict("drift", reason, trail, run))
