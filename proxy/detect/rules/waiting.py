"""Waiting on a silent job looks just like waiting on a dead one, so its allowance is long, but not endless."""

from collections.abc import Iterator
from itertools import takewhile

from proxy.detect.alarm import Alarm, Thresholds, among, verdict
from proxy.detect.progress import NEW, Outcome, Progress


def check(run: Progress, thresholds: Thresholds) -> Iterator[Alarm]:
    quiet = takewhile(lambda at: run.outcome(at) not in NEW, reversed(range(len(run.facts) * run.stuck)))
    waits = [at for at in quiet if run.outcome(at) is Outcome.WAITED][::-1]
    pauses = sum(run.facts[at].call.pauses for at in waits)
    # A sleep and the look after it are one wait. The first one was news.
    count = max(pauses, len(waits) - pauses) + 1
    if waits and count >= max(run.policy.max_waits, run.most_runs(waits[-1])):
        calls = [run.facts[at].call for at in waits]
        reason = f"It waited or polled {count} times, and nothing changed."
        yield among(calls, verdict("wait", reason, run, waits), [call for call in calls[-4:] if call.pauses])
