"""When one approach after another has failed for long, any call is refused: a model that is stuck will try anything."""

from collections.abc import Iterator

from proxy.detect.alarm import Alarm, Thresholds, verdict
from proxy.detect.batches import Variation
from proxy.detect.progress import ACTIONS, STALE, Outcome, Progress


def check(run: Progress, thresholds: Thresholds) -> Iterator[Alarm]:
    end = begin = run.latest.stop
    while begin and (run.facts[begin - 1].failed or run.facts[begin - 1].result is None):
        begin -= 1
    failed: list[int] = []
    for at in range(begin, end) if end - begin >= thresholds.failures else ():
        outcome = run.outcome(at)
        if outcome in ACTIONS:
            failed.clear()
        elif outcome in STALE or (outcome is Outcome.LEARNED and not run.lets(at) and not _listed(run, at)):
            failed.append(at)
    # Calls made at once are one try: the model had seen none of their results.
    if len({run.turns[at] for at in failed}) >= thresholds.failures:
        found = verdict("failures", f"The last {len(failed)} calls all failed.", run, failed, varied=True)
        yield Alarm(found, None, lambda call, earlier: True, yields=False)


def _listed(run: Progress, at: int) -> bool:
    return Variation(run.facts[at], run.facts[:at]).listed(run.sources(at))
