"""Asks the model once, and takes its reply through a gate to the outlet."""

import asyncio
import sys

import httpx

from proxy.breaker.gate import Gate
from proxy.config.settings import MB
from proxy.detect.verdict import Verdict
from proxy.server import upstream
from proxy.server.case import Case
from proxy.server.outlet import Outlet
from proxy.server.route import chunks

# How much of a stream that says nothing is kept back, so that its status can still be an error's.
_MOST_UNSENT = 1 << 16


class BrokenReply(Exception):
    """The upstream's reply ended before it was complete."""


class Attempt:
    def __init__(self, case: Case, outlet: Outlet, *, first: bool) -> None:
        self.case, self.route, self._outlet, self._first = case, case.route, outlet, first
        self.gate = self._new_gate()
        self.order: Verdict | None = None  # a stop from outside
        self._waiting: asyncio.Timeout | None = None
        self._recorded = False

    def interrupt(self, order: Verdict) -> None:
        self.order = self.order or order
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    async def run(self, body: bytes, preface: str = "") -> bool:
        """Returns whether the gate has had a reply. Any other first answer has been passed on as it is."""
        response = None
        try:
            async with asyncio.timeout(0 if self.order else None) as self._waiting:
                response = await self.route.ask(body)
                if readable := self._recognise(response):
                    self._outlet.unsent += self.case.reply.say(preface) if preface else b""
                    await (self._follow(response) if self.case.acts else self.route.pass_on(response, self._observe))
            self._waiting = None
            if not readable and self._first:
                await self.route.pass_on(response)
            return readable and self.case.acts
        except TimeoutError:
            if not self.order:
                raise
            if not self.gate.reading:  # the client may have half an event, which nothing of ours can follow
                return False
            if not self.gate.finished or self.case.reply.editing:  # otherwise the client has its ending already
                self._outlet.unsent += self.gate.stop(self.order)
            return True
        finally:
            self._waiting = None
            if response:
                await response.aclose()  # which frees the model's slot

    def _new_gate(self) -> Gate:
        limits, reporter = self.route.settings.limits, self.route.services.reporter

        def trouble(cause: str) -> None:
            reporter.failed_open(cause, sys.exception())

        gate = Gate(self.case.breaker, self.case.reply, int(limits.event_mb * MB), int(limits.held_mb * MB), trouble)
        gate.relays_errors = self._first
        return gate

    def _recognise(self, response: httpx.Response) -> bool:
        """Whether this is a reply that the gate can read. Some servers stream when not asked to, or the reverse."""
        if response.status_code != 200:
            return False
        case, dialect, headers = self.case, self.route.dialect, response.headers
        kind = headers.get("content-type", "").lower()
        readable = "html" not in kind and headers.get("content-encoding", "identity").lower() == "identity"
        streamed = case.reply.streamed
        if "event-stream" in kind:
            readable &= "event-stream" in dialect.stream.content_type
            streamed = True
        elif "application/json" in kind and "content-length" in headers and not dialect.streams_by_default:
            streamed = False
        if not readable or (streamed != case.reply.streamed and not self._first):
            self.route.services.reporter.failed_open("reply")
            return False
        if streamed != case.reply.streamed:
            case.reply = self._outlet.reply = (dialect.stream if streamed else dialect.whole)(case.body)
            self.gate = self._new_gate()
        if self._first:
            self._outlet.headers = headers.raw
        return True

    async def _follow(self, response: httpx.Response) -> None:
        gate, outlet = self.gate, self._outlet
        shy = self._is_shy()
        if gate.reply.streamed and not shy and not self.route.client.started:
            await outlet.flush()
        try:
            async for chunk in chunks(response):
                outlet.unsent += gate.feed(chunk)
                if gate.cut:
                    break
                if gate.finished and not self._recorded:
                    await self._record()
                shy = shy and not gate.spoke and len(outlet.unsent) < _MOST_UNSENT
                if outlet.unsent and not shy:
                    await outlet.flush()
                outlet.hold(shy or gate.holding)
        except upstream.FAILURES:
            # Once the model has finished, a reply that we end ourselves lacks nothing.
            if not (gate.finished and gate.reply.editing):
                raise self._broken("The upstream broke off in the middle of its reply.") from None
        outlet.unsent += gate.end()
        if gate.broken:
            raise self._broken(gate.broken)
        if gate.finished:
            await self._record()
        elif gate.reply.streamed and gate.reading and not (gate.cut or gate.failed or upstream.marks_its_end(response)):
            raise self._broken("The upstream closed the connection in the middle of its reply.")

    def _is_shy(self) -> bool:
        """Whether the frames that say nothing are kept back, as a stop would best be an HTTP error."""
        with self.case.harmless():
            waits = self.case.errs and self.gate.reply.streamed and not self.route.client.started
            return waits and (not self._first or self.case.breaker.wary)
        return False

    def _broken(self, why: str) -> BrokenReply:
        self.route.services.metrics.upstream_errors.labels("broken").inc()
        return BrokenReply(why)

    async def _record(self) -> None:
        """An edited reply is recorded when it is ended."""
        if not self._recorded and not self.gate.reply.editing:
            self._recorded = True
            await self.case.delivered(self.gate.referee().turn())

    async def _observe(self, chunk: bytes, last: bool) -> None:
        """The client gets the upstream's bytes, and what the gate gives is thrown away."""
        gate = self.gate
        if not gate.cut:
            gate.feed(chunk)
        if last:
            gate.end()
        if not self._recorded and (gate.finished or gate.cut):
            self._recorded = True
            if (flagged := gate.flagged) and flagged.verdict:
                await self.case.incident(flagged.verdict, "observed", flagged.turn(dropped=True), flagged.turn())
            await self.case.delivered(gate.referee().turn())
