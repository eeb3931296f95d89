"""Caps and budgets, for work that is always new and leads nowhere. They only count, so they refuse any next call."""

from proxy.config.policy import Policy
from proxy.detect.verdict import Verdict

_SINCE = "since a person last spoke"
# Each rule's setting, and what it counts.
RULES = {
    "lifetime_cap": ("max_lifetime_calls", "calls in this conversation"),
    "call_cap": ("max_calls", f"calls {_SINCE}"),
    "step_cap": ("max_steps", f"steps {_SINCE}"),
    "token_cap": ("max_generated_tokens", f"generated tokens {_SINCE}"),
    "time_cap": ("max_minutes", f"minutes {_SINCE}"),
}


def reached(policy: Policy, allowed: frozenset[str], **spent: float) -> Verdict | None:
    """`spent` has a count for each rule that is to be checked."""
    for rule, count in spent.items():
        setting, what = RULES[rule]
        limit = getattr(policy, setting)
        if limit is not None and count >= limit and rule not in allowed:
            return Verdict(rule, f"The limit of {limit:.12g} {what} ({setting}) is reached.", pattern=frozenset({rule}))
    return None
