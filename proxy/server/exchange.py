"""Asks the model, takes its reply through the gate, and ends the client's reply as the verdict demands."""

import asyncio
import sys

import httpx
import orjson

from proxy import harnesses
from proxy.breaker import healing, recovery, wording
from proxy.breaker.gate import Gate
from proxy.breaker.referee import Referee
from proxy.conversation import Turn
from proxy.detect.runaway import shorten
from proxy.detect.verdict import Verdict
from proxy.server import upstream
from proxy.server.case import Case
from proxy.server.outlet import Outlet
from proxy.server.route import chunks
from proxy.settings import MB


class BrokenReply(Exception):
    """The upstream's reply ended before it was complete."""


class Exchange:
    def __init__(self, case: Case, asked: bytes) -> None:
        self.case, self.route, self.guard, self.reply = case, case.route, case.guard, case.reply
        self._asked = asked
        self._outlet = Outlet(self.route, self.reply, self._heartbeat)
        self._gate = self._new_gate()
        self._unsent = b""
        self._order: Verdict | None = None
        self._waiting: asyncio.Timeout | None = None

    async def run(self) -> None:
        in_flight = self.route.services.in_flight
        try:
            with self.case.open():
                if self.case.acts:
                    in_flight[self._interrupt] = self.case.visit.card.id
                await self._answer()
        finally:
            in_flight.pop(self._interrupt, None)
            self._outlet.close()
            self._waiting = None

    async def _answer(self) -> None:
        if self.case.acts and (standing := self.guard.standing):
            return await self._refuse(standing[0][1], as_error=self.case.errs or len(standing) > 1)
        if self.case.acts and (order := self.guard.ordered):
            return await self._stop(order, Turn("", []))
        try:
            if not await self._ask(self._asked, first=True):
                return None
        except BrokenReply as error:
            return await self._outlet.fail(502, "upstream_broken", str(error))
        except upstream.FAILURES as error:
            return await self.route.unreachable(error)
        flagged = self._gate.flagged
        if flagged and flagged.verdict and self._can_recover(flagged):
            return await self._recover(flagged, flagged.verdict)
        return await self._conclude()

    def _new_gate(self) -> Gate:
        limits, reporter = self.route.settings.limits, self.route.services.reporter

        def trouble(cause: str) -> None:
            reporter.failed_open(cause, sys.exception())

        return Gate(self.guard, self.reply, int(limits.event_mb * MB), int(limits.held_mb * MB), trouble)

    def _interrupt(self, order: Verdict) -> None:
        self._order = self._order or order
        if self._waiting and not self._waiting.expired():
            self._waiting.reschedule(0)

    async def _ask(self, body: bytes, *, first: bool, preface: str = "") -> bool:
        """Returns whether the answer was a reply for the gate. Any other first answer is passed on as it is."""
        response = None
        try:
            async with asyncio.timeout(0 if self._order else None) as self._waiting:
                response = await self.route.ask(body)
                if readable := self._is_reply(response):
                    self._outlet.headers = response.headers.raw if first else self._outlet.headers
                    self._unsent += self.reply.say(preface) if preface else b""
                    await (self._follow(response) if self.case.acts else self._observe(response))
            self._waiting = None
            if not readable and first:
                await self.route.pass_on(response)
            return readable and self.case.acts
        except TimeoutError:
            if not self._order:
                raise
            self._unsent += self._gate.stop(self._order)
            return True
        finally:
            self._waiting = None
            if response:
                await response.aclose()  # which frees the model's slot

    def _is_reply(self, response: httpx.Response) -> bool:
        if response.status_code != 200:
            return False
        kind = response.headers.get("content-type", "")
        # Ollama's look-alikes label their lines in several ways, so only events are told by their type.
        expected = ("event-stream" in kind) == ("event-stream" in self.reply.content_type) and "html" not in kind
        if not expected or response.headers.get("content-encoding", "identity") != "identity":
            self.route.services.reporter.failed_open("reply")
            return False
        return True

    async def _follow(self, response: httpx.Response) -> None:
        gate, outlet, reply = self._gate, self._outlet, self.reply
        if reply.streamed and not self.route.client.started:
            with self.case.harmless():
                gate.shy = self.case.errs and self.guard.wary
            if not gate.shy:
                await outlet.open()
        recorded = False
        try:
            async for chunk in chunks(response):
                self._unsent += gate.feed(chunk)
                if gate.cut:
                    return
                if gate.finished and not recorded and not reply.editing:
                    recorded = True
                    await self.case.delivered(gate.referee().turn(dropped=False))
                if self._unsent:
                    outlet.hold(False)
                    await outlet.write(self._unsent)
                    self._unsent = b""
                outlet.hold(gate.holding)
        except upstream.FAILURES as error:
            self.route.services.metrics.upstream_errors.labels("broken").inc()
            raise BrokenReply("The upstream broke off in the middle of its reply.") from error
        self._unsent += gate.end()
        if gate.unfinished:
            self.route.services.metrics.upstream_errors.labels("broken").inc()
            raise BrokenReply("The upstream ended its reply in the middle of a tool call.")
        if gate.finished and not recorded and not reply.editing:
            await self.case.delivered(gate.referee().turn(dropped=False))

    async def _observe(self, response: httpx.Response) -> None:
        gate, noted = self._gate, False

        async def note() -> None:
            nonlocal noted
            if not noted and (gate.finished or gate.cut):
                noted = True
                if (flagged := gate.flagged) and flagged.verdict:
                    await self.case.incident(flagged.verdict, "observed", flagged.turn(dropped=True))
                await self.case.delivered(gate.referee().turn())

        async def read(chunk: bytes, last: bool) -> None:
            if not noted or not gate.cut:
                gate.feed(chunk)
                if last:
                    gate.end()
                await note()

        await self.route.pass_on(response, read)

    def _can_recover(self, flagged: Referee) -> bool:
        gate = self._gate
        spoilt = self.case.errs and self.reply.streamed and flagged.turn().text.strip()
        stuck = gate.single and not gate.failed and not gate.torn and not flagged.calls(dropped=False)
        return self.guard.policy.mode == "recover" and stuck and not self._order and not spoilt

    async def _recover(self, flagged: Referee, verdict: Verdict) -> None:
        case, dialect, outcomes = self.case, self.route.dialect, self.route.services.metrics.recoveries
        first, refused = verdict, flagged.turn(dropped=True)
        turn = refused
        try:
            spent = case.visit.recovering()
            edits = healing.edits(self.guard.state, case.visit.card.recoveries)
            body, noted = dialect.edit(case.body, edits), healing.ends_in_note(self.guard.state, edits)
            for rung in recovery.ladder(verdict, self.guard.policy, spent, noted=noted, salvage=not case.errs):
                body = recovery.ask_again(dialect, body, turn, verdict, rung)
                await self._pause(verdict, turn)
                self._gate.refuses_all = first if rung.salvage else None
                preface = wording.UNVERIFIED if rung.salvage else ""
                answered = await self._ask(orjson.dumps(body), first=False, preface=preface)
                referee = self._gate.referee()
                if not answered or rung.salvage or self._order or self._gate.torn or self._gate.failed:
                    break
                if referee.calls(dropped=False) or (referee.turn().text.strip() and not referee.verdict):
                    outcomes.labels("recovered").inc()
                    await case.incident(first, "recovered", refused)
                    return await self._conclude(reported=True)
                verdict, turn = referee.verdict or verdict, referee.turn(dropped=True)
        except (BrokenReply, *upstream.FAILURES):
            self._unsent += self._gate.stop(first)
        except Exception as error:
            self.route.services.reporter.failed_open("rule", error)
        outcomes.labels("failed").inc()
        return await self._stop(self._order or first, refused)

    async def _pause(self, verdict: Verdict, turn: Turn) -> None:
        """Get the client's reply ready for another of the model's."""
        self._unsent += self.reply.pause()
        if verdict.rule == "runaway" and self.reply.streamed and not turn.steps and not self.case.errs:
            self._unsent += self.reply.say(wording.ASKED_AGAIN)
        self._unsent += self._gate.wake() if self.route.client.started else b""
        self._gate = self._new_gate()
        self._gate.relays_errors = False
        if self._unsent:
            await self._outlet.write(self._unsent)
            self._unsent = b""
        self._outlet.hold(True)

    async def _conclude(self, *, reported: bool = False) -> None:
        gate, reply = self._gate, self.reply
        if not reply.editing or gate.failed:
            return await self._outlet.end(self._unsent)
        self._unsent += gate.wake()
        for choice, referee in gate.referees.items():
            if not (verdict := referee.verdict):
                continue
            dropped, kept = referee.turn(dropped=True), referee.calls(dropped=False)
            if gate.torn or (not kept and (gate.single or self.case.errs)):
                return await self._stop(verdict, dropped)
            if not reported:
                await self.case.incident(verdict, "dropped" if kept else "refused", dropped)
            note = wording.dropped(verdict, referee.calls(dropped=True)) if kept else self._refusal(verdict, dropped)
            self._unsent += reply.say(note, choice)
        self._unsent += reply.close()
        await self.case.delivered(gate.referee().turn(dropped=False))
        return await self._outlet.end(self._unsent)

    async def _stop(self, verdict: Verdict, refused: Turn) -> None:
        # A harness would repair the JSON of a call that it has half of, and run it.
        as_error = self.case.errs or self._gate.torn
        await self.case.incident(verdict, "error" if as_error else "refused", refused)
        self.reply.rewrite(shorten)
        await self._refuse(self._refusal(verdict, refused), as_error=as_error)

    def _refusal(self, verdict: Verdict, refused: Turn) -> str:
        return wording.refusal(verdict, refused.steps[0].call if refused.steps else None, self.guard.policy)

    async def _refuse(self, text: str, *, as_error: bool) -> None:
        if as_error:  # most clients show only an error's message, so the code goes there too
            return await self._outlet.fail(400, wording.CODE, f"{text} ({wording.CODE})", before=self._unsent)
        self.reply.editing = True
        self._unsent += self._gate.wake() + self.reply.say(text) + self.reply.close()
        await self.case.delivered(Turn(text, []))
        return await self._outlet.end(self._unsent)

    def _heartbeat(self) -> bytes:
        loud = self.route.client.header("user-agent").startswith(harnesses.NEEDS_LOUD_HEARTBEAT)
        return self._gate.wake() + self.reply.heartbeat(loud)
