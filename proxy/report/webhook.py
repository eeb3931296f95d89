"""Posts each incident to a URL, in order and in the background. The URL is a key, and is never logged."""

import asyncio
import contextlib
import logging

from proxy.conversation.text import digest
from proxy.report import outbound
from proxy.report.metrics import Metrics

log = logging.getLogger("loopbreak")
MOST_QUEUED = 100
# Seconds before each try.
_PAUSES = (0, 0.5, 2, 8, 30)
_TRY_SECONDS = 10
_DRAIN_SECONDS = 2


class Webhook:
    def __init__(self, metrics: Metrics) -> None:
        self._outcomes = metrics.webhooks
        self._queue: asyncio.Queue[tuple[str, bytes]] = asyncio.Queue(MOST_QUEUED)
        self._posting: asyncio.Task[None] | None = None

    def send(self, url: str, line: bytes) -> None:
        if self._queue.full():
            # To whoever comes back from an outage, the latest loops matter most.
            self._queue.get_nowait()
            self._queue.task_done()
            self._outcomes.labels("dropped").inc()
        self._queue.put_nowait((url, line))
        self._posting = self._posting or asyncio.create_task(self._run())

    async def _run(self) -> None:
        while True:
            problem = await _deliver(*await self._queue.get())
            self._outcomes.labels("failed" if problem else "delivered").inc()
            if problem:
                log.error(f"the webhook did not take an incident: {problem}")
            self._queue.task_done()

    async def close(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._queue.join(), _DRAIN_SECONDS)
        if self._posting:
            self._posting.cancel()
            await asyncio.wait([self._posting])


async def _deliver(url: str, line: bytes) -> str | None:
    """Returns what went wrong last, if no try succeeded."""
    headers = {"Content-Type": "application/json", "Idempotency-Key": digest(line.decode())}
    for pause in _PAUSES:
        await asyncio.sleep(pause)
        try:
            async with (
                outbound.client(_TRY_SECONDS) as client,
                client.stream("POST", url, content=line, headers=headers) as response,
            ):
                status = response.status_code
        except Exception as error:
            problem = outbound.why(error)
            continue
        if status < 300:
            return None
        problem = f"HTTP {status}"
        if status < 500 and status not in (408, 429):
            break
    return problem
