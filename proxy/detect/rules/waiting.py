"""Waiting on a silent job looks just like waiting on a dead one, so its allowance is long, but not endless."""

from collections.abc import Iterator
from itertools import takewhile

from proxy.detect.alarm import Alarm, Limits, among, verdict
from proxy.detect.trail import NEW, Kind, Trail


def check(trail: Trail, limits: Limits) -> Iterator[Alarm]:
    quiet = takewhile(lambda step: step[1] not in NEW, reversed(trail.stretch))
    waits = [at for at, kind in quiet if kind is Kind.WAITED][::-1]
    pauses = sum(trail.prints[at].call.pauses for at in waits)
    # A sleep and the look after it are one wait. The first one was news.
    count = max(pauses, len(waits) - pauses) + 1
    if waits and count >= max(trail.policy.max_waits, trail.most_runs):
        calls = [trail.prints[at].call for at in waits]
        reason = f"It waited or polled {count} times, and nothing changed."
        yield among(calls, verdict("wait", reason, trail, waits), [call for call in calls[-4:] if call.pauses])
