"""Limits on tokens and time, for work that is always new and leads nowhere. They stop as the caps do."""

from proxy.config.policy import Policy
from proxy.detect.verdict import Verdict

RULES = ("token_cap", "time_cap")


def reached(policy: Policy, tokens: int, seconds: float, allowed: frozenset[str]) -> Verdict | None:
    """Both count from a person's last turn."""
    for rule, spent, limit, what in (
        (
            "token_cap",
            tokens,
            policy.max_generated_tokens,
            "generated tokens since a person last spoke (max_generated_tokens)",
        ),
        ("time_cap", seconds / 60, policy.max_minutes, "minutes since a person last spoke (max_minutes)"),
    ):
        if limit is not None and spent >= limit and rule not in allowed:
            return Verdict(rule, f"The limit of {limit:.12g} {what} is reached.", pattern=frozenset({rule}))
    return None
