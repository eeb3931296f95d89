"""The judge in the running proxy: it is consulted after a reply is over, and no reply waits for it."""

import logging
from dataclasses import replace

from proxy.breaker.breaker import Breaker
from proxy.config.policy import Judge
from proxy.detect.verdict import Verdict
from proxy.judge import model, schedule
from proxy.memory import records
from proxy.memory.records import Judgement, Remembered
from proxy.memory.service import Memory
from proxy.report.reporter import Reporter

_MOST_AT_ONCE = 8


class LiveJudge:
    def __init__(self, memory: Memory, reporter: Reporter) -> None:
        self._memory, self._reporter = memory, reporter
        self._reading: set[str] = set()  # the conversations that this process is asking about

    async def review(self, conversation: str, breaker: Breaker, judge: Judge) -> Verdict | None:
        """Returns the verdict if it is news."""
        before = await self._read(conversation)
        if not before or before.overview.state == "open" or conversation in self._reading:
            return None
        reserved = False

        async def reserve(judgement: Judgement) -> int | None:
            nonlocal reserved
            if len(self._reading) >= _MOST_AT_ONCE:
                self._count("busy")  # and still due after the next reply
                return None
            reserved = True
            self._reading.add(conversation)
            # Counted by the store, so that replicas cannot overspend between them. No count, no ask.
            if (asked := await self._memory.store.count(f"asked:{conversation}")) is not None:
                self._save(conversation, replace(judgement, asked=asked))
            return asked

        try:
            found = await schedule.consult(breaker, judge, before.judgement, reserve)
            news = await self._act(before, *found) if found else None
        except model.NoVerdict as error:
            self._count("failed")
            self._reporter.once(f"no verdict from the judge: {error}", logging.WARNING)
            return None
        finally:
            if reserved:
                self._reading.remove(conversation)
        if found and reserved:
            self._count("loop" if found[1] else "progress")
        return news

    async def _act(self, before: Remembered, judgement: Judgement, verdict: Verdict | None) -> Verdict | None:
        id = before.overview.id
        now = await self._read(id)
        # While the judge was reading, a person may have spoken, or something else may have stopped the loop.
        if not now or now.overview.heard != before.overview.heard or now.overview.state in ("open", "off"):
            return None
        if verdict and schedule.overruled(now.orders):
            return None
        self._save(id, replace(judgement, age=now.overview.age))
        self._memory.notify(now.overview)
        if verdict and judgement.stops:
            self._memory.interrupt(id, replace(verdict, steps=()))
        known = before.judgement.reason and before.judgement.heard == judgement.heard
        return None if known else verdict

    async def _read(self, conversation: str) -> Remembered | None:
        return next(iter(await self._memory.read([conversation])), None)

    def _save(self, conversation: str, judgement: Judgement) -> None:
        self._memory.store.put(records.judgement_key(conversation), records.dumps(judgement))

    def _count(self, outcome: str) -> None:
        self._reporter.metrics.judged.labels(outcome).inc()
