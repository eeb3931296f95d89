"""One guarded request: asks the model, again if need be, and ends the client's reply as the verdict demands."""

import orjson

from proxy.breaker import healing, recovery, wording
from proxy.breaker.gate import Gate
from proxy.breaker.referee import Referee
from proxy.conversation import Turn
from proxy.detect.runaway import shorten
from proxy.detect.verdict import Verdict
from proxy.server import upstream
from proxy.server.attempt import Attempt, BrokenReply
from proxy.server.case import Case
from proxy.server.outlet import Outlet


class Exchange:
    def __init__(self, case: Case, asked: bytes) -> None:
        self.case, self.route, self.breaker = case, case.route, case.breaker
        self._asked = asked
        self._standing = self.breaker.standing if case.acts else []
        self._ordered = self.breaker.ordered if case.acts else None
        self._outlet = Outlet(self.route, case.reply)
        self._attempt = Attempt(case, self._outlet, first=True)

    @property
    def _gate(self) -> Gate:
        return self._attempt.gate

    async def run(self) -> None:
        services = self.route.services
        try:
            with self.case.open():
                if self.case.acts:
                    services.in_flight[self._interrupt] = self.case.visit.card.id
                await self._answer()
        except Exception as error:
            services.reporter.failed_open("reply", error)
            if not self.route.client.started:
                self._outlet.hold(False)
                await self.route.relay(self._asked)
        finally:
            services.in_flight.pop(self._interrupt, None)
            self._outlet.close()

    def _interrupt(self, order: Verdict) -> None:
        self._attempt.interrupt(order)

    async def _answer(self) -> None:
        if standing := self._standing:
            return await self._refuse(standing[0][1], as_error=self.case.errs or len(standing) > 1)
        if self._ordered:
            return await self._stop(self._ordered, Turn("", []))
        try:
            if not await self._attempt.run(self._asked):
                return None
        except BrokenReply as error:
            return await self._break_off(str(error))
        except upstream.FAILURES as error:
            return await self.route.unreachable(error)
        flagged = self._gate.flagged
        if flagged and flagged.verdict and self._can_recover(flagged):
            return await self._recover(flagged.verdict, flagged.turn(dropped=True))
        return await self._conclude()

    async def _break_off(self, why: str) -> None:
        gate = self._gate
        # An error of ours cannot follow the server's own, the reply's ending, or bytes that we did not frame.
        if gate.failed or not gate.reading or (gate.finished and not gate.reply.editing):
            return await self._outlet.flush()
        return await self._outlet.fail(502, "upstream_broken", why)

    def _can_recover(self, flagged: Referee) -> bool:
        gate, reply = self._gate, self.case.reply
        spoilt = self.case.errs and reply.streamed and flagged.turn().text.strip()
        stuck = gate.single and not gate.failed and not gate.delivers() and not self._attempt.order
        return self.breaker.policy.mode == "recover" and stuck and reply.splices and not spoilt

    async def _recover(self, first: Verdict, refused: Turn) -> None:
        case, dialect, outcomes = self.case, self.route.dialect, self.route.services.metrics.recoveries
        verdict, turn = first, refused
        try:
            spent = case.visit.recovering()
            edits = healing.edits(self.breaker.state, case.visit.card.recoveries)
            body, noted = dialect.edit(case.body, edits), healing.ends_in_note(self.breaker.state, edits)
            for rung in recovery.ladder(verdict, self.breaker.policy, spent, noted=noted, salvage=not case.errs):
                body = recovery.ask_again(dialect, body, turn, verdict, rung)
                await self._begin_again(verdict, turn)
                self._gate.refuses_all = first if rung.salvage else None
                answered = await self._attempt.run(orjson.dumps(body), wording.UNVERIFIED if rung.salvage else "")
                gate, referee = self._gate, self._gate.referee()
                if gate.failed:
                    raise BrokenReply
                if not answered or rung.salvage or self._attempt.order or gate.torn:
                    break
                if gate.delivers() or (referee.turn().text.strip() and not referee.verdict):
                    outcomes.labels("recovered").inc()
                    # Out of a loop of calls, a weak model may claim a result that it never got.
                    if refused.steps and not gate.delivers() and not case.errs:
                        self._outlet.unsent += case.reply.say(wording.ANSWERED)
                    await case.incident(first, "recovered", refused)
                    return await self._conclude(reported=True)
                verdict, turn = referee.verdict or verdict, referee.turn(dropped=True)
        except (BrokenReply, *upstream.FAILURES):
            self._outlet.unsent += self._gate.abandon()
        except Exception as error:
            self.route.services.reporter.failed_open("rule", error)
        outcomes.labels("failed").inc()
        return await self._stop(self._attempt.order or first, refused)

    async def _begin_again(self, verdict: Verdict, turn: Turn) -> None:
        """Get the client's reply ready for another of the model's."""
        outlet, reply, order = self._outlet, self.case.reply, self._attempt.order
        outlet.unsent += reply.pause()
        if verdict.rule == "runaway" and reply.streamed and not turn.steps and not self.case.errs:
            outlet.unsent += reply.say(wording.ASKED_AGAIN)
        self._attempt = Attempt(self.case, outlet, first=False)
        self._attempt.order = order
        if outlet.unsent and self.route.client.started:
            await outlet.flush()
        outlet.hold(True)

    async def _conclude(self, *, reported: bool = False) -> None:
        gate, reply = self._gate, self.case.reply
        if not reply.editing or gate.failed:
            return await self._outlet.end()
        for choice, referee in gate.referees.items():
            if not (verdict := referee.verdict):
                continue
            dropped, kept = referee.turn(dropped=True), gate.delivers(choice)
            if gate.torn or (not kept and (gate.single or self.case.errs)):
                return await self._stop(verdict, dropped)
            if not reported:
                await self.case.incident(verdict, "dropped" if kept else "refused", dropped, referee.turn())
            note = wording.dropped(verdict, referee.calls(dropped=True)) if kept else self._refusal(verdict, dropped)
            self._outlet.unsent += reply.say(note, choice)
        return await self._end(gate.referee().turn(dropped=False))

    async def _stop(self, verdict: Verdict, refused: Turn) -> None:
        # A harness would repair the JSON of a call that it has half of, and run it.
        as_error = self.case.errs or self._gate.torn
        await self.case.incident(verdict, "error" if as_error else "refused", refused)
        self.case.reply.rewrite(shorten)
        await self._refuse(self._refusal(verdict, refused), as_error=as_error)

    def _refusal(self, verdict: Verdict, refused: Turn) -> str:
        return wording.refusal(verdict, refused.steps[0].call if refused.steps else None, self.breaker.policy)

    async def _refuse(self, text: str, *, as_error: bool) -> None:
        if as_error:  # most clients show only an error's message, so the code goes there too
            return await self._outlet.fail(400, wording.CODE, f"{text} ({wording.CODE})")
        self.case.reply.editing = True
        self._outlet.unsent += self.case.reply.say(text)
        return await self._end(Turn(text, []))

    async def _end(self, delivered: Turn) -> None:
        self._outlet.hold(False)  # no heartbeat may follow the ending
        self._outlet.unsent += self.case.reply.close()
        await self.case.delivered(delivered)
        await self._outlet.end()
