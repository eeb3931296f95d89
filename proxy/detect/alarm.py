"""What the rules share: how much evidence each needs, and what one answers before the next call is known."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from proxy.detect.calls import CallPrint
from proxy.detect.trail import VARIED, Trail
from proxy.detect.verdict import Verdict


@dataclass(frozen=True, slots=True)
class Limits:
    stall: int  # steps without news
    errors: int  # failures in a row, if they recur
    failures: int  # failures in a row, of any kind
    rechecks: int  # runs of one failing check with nothing changed in between
    rounds: int  # runs of one failing check with changes in between
    rewrites: int  # overwrites of one file in a row
    drift: int  # runs of one call in which only numbers wander


LIMITS = {
    "strict": Limits(stall=4, errors=6, failures=12, rechecks=6, rounds=16, rewrites=6, drift=12),
    "normal": Limits(stall=5, errors=8, failures=16, rechecks=8, rounds=32, rewrites=8, drift=20),
    "lenient": Limits(stall=9, errors=12, failures=24, rechecks=12, rounds=44, rewrites=12, drift=40),
}


@dataclass(frozen=True, slots=True)
class Alarm:
    verdict: Verdict
    # The tools that it may refuse; None for any.
    tools: frozenset[str] | None
    # Whether a call would continue the pattern, given the earlier calls of the same reply.
    continues: Callable[[CallPrint, list[CallPrint]], bool]
    # False while only several copies in one reply would go over the limit.
    armed: bool = True
    # Whether the call runs after all when the same reply changes something first.
    yields: bool = True


def verdict(rule: str, reason: str, trail: Trail, places: Iterable[int], varied: bool = False) -> Verdict:
    """A verdict on the steps at `places`. Allowing it allows those calls, or their whole family where they vary."""
    places = list(places)
    calls = [trail.prints[at].call for at in places]
    pattern = {call.key for call in calls}
    if varied or len({call.gist for call in calls}) < len(pattern):
        pattern |= {f"any {call.family}" for call in calls}
    else:
        pattern |= {f"any {trail.prints[at].call.family}" for at in places if trail.kind(at) in VARIED}
    steps = tuple(trail.steps[at] for at in places)
    results = [result.same if (result := trail.prints[at].result) else at for at in places]
    counts = Counter(results)
    usual = max(reversed(range(len(steps))), key=lambda index: counts[results[index]])
    if len({call.family for call in calls}) > 2 and len(counts) == 1:
        # Whatever was tried, one result came back.
        pattern |= {f"result {result.key}" for at in places[:1] if (result := trail.prints[at].result) and result.text}
    return Verdict(rule, reason, steps, steps[usual], frozenset(pattern))


def resembles(call: CallPrint, other: CallPrint) -> bool:
    """Whether two calls are tries at the same thing."""
    if call.gist == other.gist:
        return True
    shared, either = len(call.words & other.words), len(call.words | other.words)
    if call.family != other.family:
        return call.name == other.name and shared > 8 and 2 * shared >= either
    return call.length <= 4 or 3 * shared >= either


def among(calls: list[CallPrint], found: Verdict, varied: list[CallPrint] | None = None) -> Alarm:
    """An alarm for any of `calls`, and for any call that resembles one of `varied`."""
    keys = {call.key for call in calls}
    # One call in several spellings will come in yet another.
    spellings = Counter({call.key: call.gist for call in calls}.values())
    gists = {gist for gist, count in spellings.items() if count > 1}
    tries = varied or []

    def continues(call: CallPrint, _: list[CallPrint]) -> bool:
        return call.key in keys or call.gist in gists or any(resembles(call, other) for other in tries)

    return Alarm(found, frozenset(call.name for call in calls + tries), continues)
