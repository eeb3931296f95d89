"""Tells memory, the reports and the judge what became of a guarded request. No failure here reaches the client."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from proxy.breaker import events
from proxy.breaker.breaker import Breaker
from proxy.breaker.reply import Reply
from proxy.config.policy import Judge
from proxy.detect.verdict import Verdict
from proxy.dialects.protocol import Json
from proxy.judge.live import Hearing
from proxy.memory import records
from proxy.memory.visit import Visit
from proxy.report import incidents
from proxy.server.route import Route

# A conversation is listed this long after its request, so that the work is not in the first token's way.
_ANNOUNCE_SECONDS = 0.05


class Recorder:
    def __init__(self, route: Route, visit: Visit, body: Json) -> None:
        self._route, self._services, self._visit, self._body = route, route.services, visit, body

    @contextlib.contextmanager
    def in_flight(self, reply: Reply, stop: Callable[[Verdict], None]) -> Iterator[None]:
        """Meanwhile, an order to stop this conversation calls `stop`."""
        visit, services = self._visit, self._services
        timer = asyncio.get_running_loop().call_later(_ANNOUNCE_SECONDS, self._announce)
        services.in_flight[stop] = visit.card.id
        try:
            with visit.store.watching(records.orders_key(visit.card.id), self._obey):
                yield
        finally:
            del services.in_flight[stop]
            timer.cancel()
            self._announce()
            with self._harmless():
                usage, held_seconds = reply.close()
                visit.left(usage.context)
                if held_seconds:
                    services.metrics.held.observe(held_seconds)
            # Only now, so that a judge on the upstream itself does not get the model's slot ahead of this request.
            if (judge := visit.breaker.policy.judge) and visit.breaker.active and not visit.aside:
                services.spawn(self._hear(judge))

    async def record(self, record: events.Record) -> None:
        self._announce()
        metrics = self._services.metrics
        with self._harmless():
            match record:
                case events.RecordReply():
                    await self._reply(record)
                case events.RecordIncident():
                    await self._incident(record)
                case events.RecordRecovery(outcome=""):
                    self._visit.recovering()
                case events.RecordRecovery():
                    metrics.recoveries.labels(record.outcome).inc()
                    if spent := record.discarded:
                        metrics.discarded_tokens.labels("prompt").inc(max(spent.context - spent.generated, 0))
                        metrics.discarded_tokens.labels("generated").inc(spent.generated)
                case events.RecordFault():
                    self._services.reporter.failed_open(record.cause, record.error)
                case events.RecordBroken():
                    metrics.upstream_errors.labels("broken").inc()

    async def _reply(self, reply: events.RecordReply) -> None:
        chained = self._route.dialect.answer_stored and self._body.get("store") is not False
        if reply.id != self._body.get("previous_response_id"):
            self._visit.withheld = list(reply.withheld)
        await self._visit.replied(reply.turn, reply.id if chained else None)
        await self._visit.store.flush()

    async def _incident(self, found: events.RecordIncident) -> None:
        visit = self._visit
        if visit.flag(found.verdict, found.action):
            calls = [step.call for step in found.refused.steps]
            incident = incidents.describe(visit.card.id, visit.marks.caller, found.verdict, found.action, calls)
            refused = found.whole or found.refused
            await self._services.reporter.incident(self._route.settings, incident, self._body, refused)

    async def _hear(self, judge: Judge) -> None:
        try:
            await Hearing(self._services, self._route.settings, self._visit, judge).hold(self._body)
        except Exception as error:
            self._services.reporter.failed_open("judge", error)

    @contextlib.contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._services.reporter.failed_open("records", error)

    def _obey(self, raw_orders: bytes) -> None:
        """A stop that was ordered on another replica ends the reply here."""
        with self._harmless():
            if order := Breaker(self._visit.breaker.state, records.load_orders(raw_orders)).ordered:
                self._services.interrupt(self._visit.card.id, order)

    def _announce(self) -> None:
        with self._harmless():
            forgot, most = self._services.metrics.forgotten, self._route.settings.limits.conversations
            self._visit.announce(most, lambda: forgot.labels("conversations").inc())
