"""The judge in the running proxy: a second model that reads a conversation's latest steps, after a reply is over."""

import logging
from dataclasses import replace

import orjson

from proxy.config.policy import Judge
from proxy.config.settings import Settings
from proxy.detect.verdict import Verdict
from proxy.dialects.protocol import Json
from proxy.judge import brief as judge_brief
from proxy.judge import model as judge_model
from proxy.judge.brief import RULE, Brief, Docket
from proxy.memory import orders, records
from proxy.memory.records import Card, Flag
from proxy.memory.visit import Visit
from proxy.report import incidents
from proxy.server.services import Services

_MOST_AT_ONCE = 8
_reading: set[str] = set()  # the conversations that this process is asking about


class Hearing:
    """What follows one request. The docket has a key of its own, as any request in flight overwrites the card."""

    def __init__(self, services: Services, settings: Settings, visit: Visit, judge: Judge) -> None:
        self._services, self._settings, self._judge = services, settings, judge
        self._store, self._breaker = services.store, visit.breaker
        self._id, self._caller = visit.card.id, visit.marks.caller
        self._key = f"docket:{self._id}"

    async def hold(self, body: Json) -> None:
        docket, card, allowed = await self._load()
        if not card or docket.allowed:
            return
        if allowed or judge_brief.is_allowed(self._breaker):
            self._save(replace(docket, allowed=True))
            return
        self._mark(card, docket)
        if card.state == "open" or self._id in _reading:
            return
        if not (brief := judge_brief.due(self._breaker, self._judge, docket)):
            return
        if len(_reading) >= _MOST_AT_ONCE:
            self._count("busy")  # and still due after the next reply
            return
        _reading.add(self._id)
        try:
            await self._ask(docket, brief, body)
        finally:
            _reading.discard(self._id)

    async def _ask(self, docket: Docket, brief: Brief, body: Json) -> None:
        # Counted by the store, so that replicas cannot overspend between them. No count, no ask.
        if (asked := await self._store.count(f"asked:{self._id}")) is None:
            return
        self._save(replace(docket, steps=self._breaker.state.tally.lifetime, asked=asked))
        if asked > self._judge.budget:
            return
        try:
            verdict = await judge_model.ask(self._judge, brief)
        except judge_model.NoVerdict as error:
            self._count("failed")
            self._services.reporter.once(f"no verdict from the judge: {error}", logging.WARNING)
        else:
            await self._act(verdict, body)
            self._count("loop" if verdict else "progress")

    async def _act(self, verdict: Verdict | None, body: Json) -> None:
        docket, card, allowed = await self._load()
        # While the judge was reading, a person may have spoken, or something else may have stopped the loop.
        if not card or allowed or card.heard != self._breaker.state.tally.heard or card.state in ("open", "off"):
            return
        news = not docket.reason or docket.heard != card.heard
        docket = replace(docket, reason=verdict.reason if verdict else "", age=card.age, heard=card.heard)
        self._save(docket)
        if not verdict:
            return
        self._mark(card, docket)
        if self._judge.action == "stop" and self._breaker.policy.mode != "observe":
            await orders.stop(self._services, card, replace(verdict, steps=()))
        if news:
            incident = incidents.describe(self._id, self._caller, verdict, "flagged", [])
            await self._services.reporter.incident(self._settings, incident, body, None)

    def _mark(self, card: Card, docket: Docket) -> None:
        """Show the docket's flag on the card, unless that has a later one."""
        if docket.reason and docket.heard == card.heard and (not card.flag or card.flag.age < docket.age):
            card.flag = Flag(RULE, docket.reason, "flagged", docket.age, docket.heard, [RULE], [])
            self._store.put(records.card_key(self._id), card.dumps())

    async def _load(self) -> tuple[Docket, Card | None, bool]:
        """Also whether an operator has allowed the conversation."""
        docket, card, given = await self._store.get(self._key, records.card_key(self._id), records.orders_key(self._id))
        return (
            Docket(**orjson.loads(docket)) if docket else Docket(),
            Card.loads(card) if card else None,
            judge_brief.overruled(records.load_orders(given)),
        )

    def _save(self, docket: Docket) -> None:
        self._store.put(self._key, orjson.dumps(docket))

    def _count(self, outcome: str) -> None:
        self._services.metrics.judged.labels(outcome).inc()
