"""When little of the recent work is new, more of the same work will not help.

Real cycles are long and their order wobbles, so this looks for no period. It adds up the steps that brought nothing,
and takes some off for each that did. That covers cycles, reworded searches, rereading and paging past the end alike.
"""

from collections.abc import Iterator
from dataclasses import replace

from proxy.detect.alarm import Alarm, Limits, among, verdict
from proxy.detect.calls import Effect
from proxy.detect.trail import NEW, STALE, VARIED, Kind, Trail

_WEIGHTS = {
    Kind.REPEATED: 1.25,
    Kind.FRUITLESS: 0.75,
    Kind.GUESSED: 0.4,
    Kind.DRIFTED: -1.25,  # other numbers may be news, so steps that alternate with them are left to the drift rule
    Kind.LEARNED: -1.5,
    Kind.ITEM: -3,
}
# Looking at something a second time is common in good work. A third time is not.
_SECOND_LOOK = 0.6
# The same call in another spelling was at least an attempt to differ.
_RESPELT = 1.0
# A step that failed cannot have been a silent success.
_FAILED = 1.0
# That something is not there can be what the call was to find out.
_ABSENT = 0.65


def _weight(trail: Trail, at: int, kind: Kind) -> float:
    weight = _WEIGHTS.get(kind, 0)
    if kind is Kind.REPEATED and (like := trail.judged(at)[1]) is not None and trail.kind(like) in NEW:
        weight = _SECOND_LOOK
    elif kind is Kind.REPEATED and not _is_exact(trail, at):
        weight = _RESPELT
    result = trail.prints[at].result
    if kind is Kind.FRUITLESS and result and result.absent and trail.prints[at].call.effect is not Effect.CHANGES:
        return _ABSENT
    return max(weight, _FAILED) if kind in (Kind.REPEATED, Kind.FRUITLESS) and trail.prints[at].failed else weight


def weigh(trail: Trail) -> tuple[float, list[tuple[int, Kind]]]:
    """How stalled the run is, in steps, and the steps that show it."""
    score, begin = 0.0, 0
    for index, (at, kind) in enumerate(trail.stretch):
        score += _weight(trail, at, kind)
        if score <= 0:
            score, begin = 0, index + 1
    return score, trail.stretch[begin:]


def _is_exact(trail: Trail, at: int) -> bool:
    like = trail.judged(at)[1]
    return like is not None and trail.prints[like].call.key == trail.prints[at].call.key


def check(trail: Trail, limits: Limits) -> Iterator[Alarm]:
    score, stretch = weigh(trail)
    if score < limits.stall:
        return
    stale = [at for at, kind in stretch if kind in STALE]
    if len({trail.prints[at].call.key for at in stale}) == 1 and len(stale) < trail.most_runs:
        return  # one call alone has its `max_repeats`
    varied = [trail.prints[at].call for at, kind in stretch if kind in VARIED]
    # Any call since the last change would bring an old result again. A long cycle's next call is one of those.
    calls = [trail.prints[at].call for at, kind in trail.stretch if trail.prints[at].result and kind is not Kind.WAITED]
    if begin := trail.stretch[0][0]:
        calls.append(trail.prints[begin - 1].call)
    if len(varied) < 3:
        exact = not varied and all(_is_exact(trail, at) for at in stale)
        what = "repeated an earlier call and got its result again" if exact else "returned nothing new"
        rule, varied = "cycle", []
    else:
        rule, what = "no-progress", "returned nothing new, though the arguments varied"
    share = f"{len(stale)} of the" if len(stale) < len(stretch) else "The"
    reason = f"{share} last {len(stretch)} calls {what}."
    found = verdict(rule, reason, trail, stale)
    # A long cycle is stopped within its lap, and allowing it allows the rest of the lap.
    lap = trail.prints[trail.judged(stale[-1])[1] or 0 :] if rule == "cycle" else []
    yield among(calls, replace(found, pattern=found.pattern | {this.call.key for this in lap}), varied)
