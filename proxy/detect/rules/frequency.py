"""`frequency`: a tool that costs money or bothers people may run only so often, whatever it returns."""

from proxy.config.policy import Frequency, matches
from proxy.conversation import Call
from proxy.detect.exemptions import is_exempt
from proxy.detect.trail import Trail
from proxy.detect.verdict import Verdict


def limit_for(name: str, trail: Trail) -> Frequency | None:
    if f"frequency {name}" in trail.allowed or is_exempt(Call(name, ""), trail.policy):
        return None
    return next((limit for glob, limit in trail.policy.frequency.items() if matches(name, glob)), None)


def judge(name: str, earlier: list[str], trail: Trail) -> Verdict | None:
    """The verdict on a call of the tool `name`, after the tools `earlier` in the same reply."""
    if (limit := limit_for(name, trail)) is None:
        return None
    # The window ends with the call that is being judged.
    earlier = earlier[max(0, len(earlier) - limit.window + 1) :]
    first = max(0, len(trail.steps) - (limit.window - 1 - len(earlier)))
    steps = tuple(step for step in trail.steps[first:] if step.call.name == name)
    count = len(steps) + earlier.count(name)
    if count < limit.max_calls:
        return None
    reason = f"The tool was called {count} times, and its limit is {limit.max_calls} in any {limit.window} calls."
    return Verdict("frequency", reason, steps, steps[-1] if steps else None, frozenset({f"frequency {name}"}))
