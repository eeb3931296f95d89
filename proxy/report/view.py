"""How a conversation stands, in the words that the API and the dashboard use."""

import math
import time
from dataclasses import dataclass
from typing import Literal, Self

from proxy.breaker.state import OPERATOR
from proxy.config.policy import Policy
from proxy.config.settings import Settings
from proxy.memory.records import Overview, Remembered

# What the breaker makes of it, and what has come of it.
Status = Literal["stopped", "looping", "suspect", "allowed", "working", "idle"]
Outcome = Literal["stopped", "failed", "looping", "allowed", "running", "quiet", "recovered", "finished", "continued"]
NEEDS_A_PERSON: tuple[Outcome, ...] = ("stopped", "failed", "looping")

_LIVE_SECONDS = 15 * 60
_SUSPECT = 0.5
_STOPS = ("refused", "error")
# A verdict that stopped nothing still marks its conversation for this many turns. The judge speaks less often.
_FRESH_TURNS, _JUDGED_TURNS = 3, 20


def policy_of(overview: Overview, settings: Settings) -> tuple[Policy, str | None]:
    # A reload may have removed the profile.
    return settings.policy_for(overview.model, overview.profile if overview.profile in settings.profiles else "")


@dataclass
class ConversationView(Remembered):
    @classmethod
    def of(cls, remembered: Remembered) -> Self:
        return cls(remembered.overview, remembered.orders, remembered.judgement)

    @property
    def lifted(self) -> bool:
        """Whether an allow has come since the latest request began, and covers what stopped it."""
        orders, overview = self.orders, self.overview
        allowed = orders.allowed_at > overview.age and orders.allowed.issuperset(overview.pattern)
        flag = overview.flag
        # Taking back a stop by hand does not lift a rule's.
        by_a_rule = flag and flag.rule != OPERATOR.rule and flag.action in _STOPS and flag.age >= orders.allowed_at
        stands = by_a_rule and flag and flag.heard == overview.heard
        return allowed or (orders.resumed_at > overview.age and not stands)

    @property
    def live(self) -> bool:
        return self.overview.busy or time.time() - self.overview.updated < _LIVE_SECONDS

    @property
    def state(self) -> str:
        if self.ordered:
            return "open"
        return "closed" if self.lifted and self.overview.state != "off" else self.overview.state

    @property
    def status(self) -> Status:
        overview, flag = self.overview, self.flag
        if self.state == "open":
            return "stopped"
        if self.lifted:
            return "allowed"
        turns = _JUDGED_TURNS if flag and flag.action == "flagged" else _FRESH_TURNS
        since = max(overview.age - turns + 1, self.orders.allowed_at, self.orders.resumed_at)
        if flag and flag.heard == overview.heard and flag.age >= since:
            return "suspect" if flag.action in ("recovered", "dropped") else "looping"
        if not (overview.busy or (self.live and overview.outcome == "calls")):
            return "idle"
        return "suspect" if overview.doubt >= _SUSPECT else "allowed" if self.orders.allowed else "working"

    @property
    def outcome(self) -> Outcome:
        return self.outcome_at(time.time())

    @property
    def silent_from(self) -> float:
        """When the outcome changes by itself, if nothing more is heard."""
        return self.overview.busy_until or self.overview.updated + _LIVE_SECONDS

    def outcome_at(self, now: float = math.inf) -> Outcome:
        overview, status, silent = self.overview, self.status, now >= self.silent_from
        if status == "stopped":
            return "stopped"
        if overview.outcome in ("failed", "empty") or (overview.busy_until and silent):
            return "failed"
        if overview.outcome == "answered":
            return "recovered" if overview.recoveries or overview.recovered else "finished"
        if status == "looping":
            return "looping"
        if self.lifted and overview.outcome == "stopped":
            return "allowed"
        return "quiet" if silent else "running"

    @property
    def failure(self) -> str | None:
        if self.outcome != "failed":
            return None
        otherwise = "the proxy ended in the middle of the reply" if self.overview.died else "the reply was empty"
        cause = self.overview.failure or otherwise
        return f"{cause[0].upper()}{cause[1:].removesuffix('.')}."
