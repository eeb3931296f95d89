"""Requests that a harness sends by itself after a reply that it could not use. The model is not asked again."""

from proxy.breaker.breaker import Barred
from proxy.breaker.state import OPERATOR
from proxy.conversation.notes import STOPPED
from proxy.detect.verdict import Verdict

STORM = "retry_storm"
# Stops that a retry must meet again even at a conversation's first request, which a new run would repeat too.
OUTLAST_A_RETRY = (STORM, OPERATOR.rule)
_MOST_FUTILE = 10


def storm(futile: int, pause_seconds: int) -> Barred | None:
    if futile < _MOST_FUTILE:
        return None
    reason = (
        f"The last {_MOST_FUTILE} replies were empty, only reasoning or refused, and the request keeps coming again."
        f" This clears with a new message, or when the request has not been sent for {pause_seconds // 60} minutes."
    )
    return Barred(Verdict(STORM, reason), as_error=True)


def typed(rule: str, reason: str) -> Barred:
    """A typed answer straight after a stop would be made up, and would pass for success."""
    return Barred(Verdict(rule, reason), f"{STOPPED}{rule}): {reason}", as_error=True)
