"""Finds conversations in the store, and says how each stands."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import get_args

from proxy.admin.schema import Finding, Status, Summary
from proxy.config.policy import Policy
from proxy.config.settings import Settings
from proxy.memory.records import Remembered
from proxy.memory.service import Memory

# Streams get their turn after each batch of cards.
_BATCH = 50
_LIVE_SECONDS = 15 * 60
_SUSPECT = 0.5
# A verdict that stopped nothing still marks its conversation for this many turns. The judge speaks less often.
_FRESH_TURNS, _JUDGED_TURNS = 3, 20
_RANKS = {status: rank for rank, status in enumerate(get_args(Status))}


@dataclass
class Entry:
    """A card learns of an order only with the next request, so the two are read together."""

    remembered: Remembered

    def __post_init__(self) -> None:
        self.card, self.orders = self.remembered.overview, self.remembered.orders

    def policy(self, settings: Settings) -> tuple[Policy, str | None]:
        # A reload may have removed the profile.
        return settings.policy_for(self.card.model, self.card.profile if self.card.profile in settings.profiles else "")

    @property
    def ordered(self) -> bool:
        return self.remembered.ordered is not None

    @property
    def lifted(self) -> bool:
        """Whether an allow has come since the latest request began, and covers what is flagged."""
        return self.orders.resumed_at > self.card.age or (
            self.orders.allowed_at > self.card.age and self.orders.allowed.issuperset(self.card.pattern)
        )

    @property
    def live(self) -> bool:
        return self.card.busy or time.time() - self.card.updated < _LIVE_SECONDS

    @property
    def state(self) -> str:
        if self.ordered:
            return "open"
        return "closed" if self.lifted and self.card.state != "off" else self.card.state

    @property
    def status(self) -> Status:
        card, flag = self.card, self.remembered.flag
        if self.state == "open":
            return "stopped"
        if self.lifted:
            return "allowed"
        reply = card.reply
        working = card.busy or (self.live and reply is not None and bool(reply.steps))
        turns = _JUDGED_TURNS if flag and flag.action == "flagged" else _FRESH_TURNS
        if (
            flag
            and flag.heard == card.heard
            and flag.age >= max(card.age - turns + 1, self.orders.allowed_at, self.orders.resumed_at)
        ):
            return "suspect" if flag.action in ("recovered", "dropped") else "looping"
        if not working:
            return "idle"
        return "suspect" if card.doubt >= _SUSPECT else "allowed" if self.orders.allowed else "working"

    @property
    def verdict(self) -> Finding | None:
        card, flag, orders = self.card, self.remembered.flag, self.remembered.judgement.added_to(self.orders)
        if self.ordered and not (
            flag and (flag.rule, flag.heard, card.state) == (orders.stop_rule, card.heard, "open")
        ):
            return Finding(rule=orders.stop_rule, reason=orders.stop_reason, action="ordered", turn=card.age)
        return Finding(rule=flag.rule, reason=flag.reason, action=flag.action, turn=flag.age) if flag else None

    def rank(self) -> tuple[bool, int, float]:
        """The suspicious first. Ties go by start, so that rows do not change places with every request."""
        return (False, _RANKS[self.status], -self.card.started) if self.live else (True, 0, -self.card.updated)

    def summary(self, settings: Settings) -> Summary:
        card = self.card
        return Summary(
            id=card.id,
            session=card.session or None,
            parent_session=card.parent_session or None,
            model=card.model,
            harness=card.harness,
            api=card.api,
            profile=card.profile or None,
            task=card.task,
            started=datetime.fromtimestamp(card.started, UTC),
            updated=datetime.fromtimestamp(card.updated, UTC),
            mode=self.policy(settings)[0].mode,
            state=self.state,
            status=self.status,
            live=self.live,
            busy=card.busy,
            steps=card.steps,
            tokens=card.tokens,
            doubt=card.doubt,
            verdict=self.verdict,
            strip=None,
        )


async def read(store: Memory, ids: list[str]) -> list[Entry]:
    """Leaves out those that the store has forgotten."""
    return [Entry(found) for found in await store.read(ids)]


async def latest(store: Memory, most: int, wanted: Callable[[Entry], bool]) -> tuple[list[Entry], int]:
    """Those with the latest requests first, and how many conversations there are in all."""
    ids = await store.ids()
    found: list[Entry] = []
    for at in range(0, len(ids), _BATCH):
        if len(found) >= most:
            return found[:most], len(ids)
        found += filter(wanted, await read(store, ids[at : at + _BATCH]))
        await asyncio.sleep(0)
    return found[:most], len(ids)


async def named(store: Memory, name: str, most: int) -> list[Entry]:
    """By our id, or else by a harness's session id, which an agent and its sub-agents may share."""
    if found := await read(store, [name]):
        return found
    return (await latest(store, most, lambda entry: entry.card.session == name))[0] if name else []
