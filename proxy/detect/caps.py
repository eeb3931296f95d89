"""Backstops for a loop that no rule sees. They only count, so they refuse whatever call comes next."""

from proxy.config.policy import Policy
from proxy.detect.verdict import Verdict

RULES = ("call_cap", "step_cap", "lifetime_cap")


def reached(policy: Policy, calls: int, turns: int, lifetime: int, allowed: frozenset[str]) -> Verdict | None:
    """`calls` and `turns` count from a person's last turn, and `lifetime` counts all calls."""
    for rule, count, limit, what in (
        ("lifetime_cap", lifetime, policy.max_lifetime_calls, "calls in this conversation (max_lifetime_calls)"),
        ("call_cap", calls, policy.max_calls, "calls since a person last spoke (max_calls)"),
        ("step_cap", turns, policy.max_steps, "steps since a person last spoke (max_steps)"),
    ):
        if limit is not None and count >= limit and rule not in allowed:
            return Verdict(rule, f"The limit of {limit} {what} is reached.", pattern=frozenset({rule}))
    return None
