"""The books on one guarded request: what memory and the watchers are told. No failure here reaches the client."""

import asyncio
import contextlib
from collections.abc import Iterator

from proxy.breaker.breaker import Breaker
from proxy.config.policy import Judge
from proxy.conversation import Turn
from proxy.detect.verdict import Verdict
from proxy.dialects.protocol import Json
from proxy.judge.live import Hearing
from proxy.memory import records
from proxy.memory.visit import Visit
from proxy.report import incidents
from proxy.server.route import Route

# A conversation is listed this long after its request, so that the work is not in the first token's way.
_ANNOUNCE_SECONDS = 0.05


class Case:
    def __init__(self, route: Route, visit: Visit, body: Json) -> None:
        self.route, self.visit, self.body = route, visit, body
        self.breaker = visit.breaker
        self._withheld: list[str] = []
        self.reply = route.dialect.reply(body)
        # Otherwise the reply is only read, and passes as it comes.
        self.acts = self.breaker.policy.mode != "observe" and not visit.side_request
        # A program that asks for JSON could not parse a refusal.
        self.errs = self.breaker.policy.on_stop == "error" or route.dialect.wants_json(body)

    @contextlib.contextmanager
    def open(self) -> Iterator[None]:
        timer = asyncio.get_running_loop().call_later(_ANNOUNCE_SECONDS, self._announce)
        try:
            with self.visit.store.watching(records.orders_key(self.visit.card.id), self._obey):
                yield
        finally:
            timer.cancel()
            self._announce()
            with self.harmless():
                self.visit.left(self.reply.tokens)
            # Only now, so that a judge on the upstream itself does not get the model's slot ahead of this request.
            if (judge := self.breaker.policy.judge) and self.breaker.active and not self.visit.aside:
                self.route.services.spawn(self._hear(judge))

    async def _hear(self, judge: Judge) -> None:
        try:
            await Hearing(self.route.services, self.route.settings, self.visit, judge).hold(self.body)
        except Exception as error:
            self.route.services.reporter.failed_open("judge", error)

    @contextlib.contextmanager
    def harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.route.services.reporter.failed_open("records", error)

    def _obey(self, raw_orders: bytes) -> None:
        """A stop that was ordered on another replica ends the reply here."""
        with self.harmless():
            if self.acts and (order := Breaker(self.breaker.state, records.load_orders(raw_orders)).ordered):
                self.route.services.interrupt(self.visit.card.id, order)

    def _announce(self) -> None:
        with self.harmless():
            forgot = self.route.services.metrics.forgotten
            self.visit.announce(self.route.settings.limits.conversations, lambda: forgot.labels("conversations").inc())

    async def delivered(self, turn: Turn) -> None:
        """Called before the client has the end of `turn`, as its next request may follow at once."""
        self._announce()
        with self.harmless():
            chained = self.route.dialect.answer_stored and self.body.get("store") is not False
            if self.reply.id != self.body.get("previous_response_id"):
                self.visit.withheld = self._withheld
            await self.visit.replied(turn, self.reply.id if chained else None)
            await self.visit.store.flush()

    async def incident(self, verdict: Verdict, action: str, refused: Turn, whole: Turn | None = None) -> None:
        """`whole` is the reply with the calls that passed too, which may be part of the evidence."""
        self._announce()
        with self.harmless():
            # A second ask has answered the refused calls itself.
            if action == "dropped" or (action == "refused" and self.breaker.policy.mode != "recover"):
                self._withheld = [step.call.id for step in refused.steps]
            if not self.visit.flag(verdict, action):
                return
            calls = [step.call for step in refused.steps]
            incident = incidents.describe(self.visit.card.id, self.visit.marks.caller, verdict, action, calls)
            await self.route.services.reporter.incident(self.route.settings, incident, self.body, whole or refused)
