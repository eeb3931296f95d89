"""Writes a guarded reply to the client, and keeps its idle timer alive while we hold things back."""

import asyncio
import time

from proxy.config import harnesses
from proxy.dialects.protocol import Reply
from proxy.server.client import Headers, end_to_end
from proxy.server.route import Route


class Outlet:
    """The status goes out with the first bytes, so until then it can still be an error's."""

    def __init__(self, route: Route, reply: Reply) -> None:
        self.reply = reply
        self.headers: Headers = [(b"content-type", reply.content_type.encode())]
        # All that is meant for the client goes here first, so that a heartbeat cannot overtake it.
        self.unsent = b""
        self._route, self._client = route, route.client
        self._timer: asyncio.TimerHandle | None = None
        self._beating: asyncio.Task[None] | None = None
        self._held_since: float | None = None
        self._held = 0.0

    async def open(self) -> None:
        if not self._client.started:
            # A stream's length is no longer the upstream's once anything is dropped.
            await self._client.start(200, end_to_end(self.headers, b"content-length"))

    async def flush(self) -> None:
        if self._timer:
            self._silence()
        if not self._client.started:
            await self.open()
        await self._client.write(self.unsent)
        self.unsent = b""

    def hold(self, holding: bool) -> None:
        """Heartbeats go out from now until the next `flush`, or until nothing is held."""
        if holding:
            self._held_since = self._held_since or time.monotonic()
            if not self._timer and self.reply.streamed:
                self._wait_to_beat()
        elif self._held_since:
            self._held += time.monotonic() - self._held_since
            self._held_since = None
            self._silence()

    async def end(self) -> None:
        self.hold(False)
        if not self._client.started and not self.reply.streamed:
            return await self._client.answer(200, self.headers, self.unsent)
        await self.open()
        return await self._client.end(self.unsent)

    async def fail(self, status: int, code: str, message: str) -> None:
        """An HTTP error if nothing has gone out, else the API's in-stream error."""
        self.hold(False)
        if not self._client.started:
            return await self._route.error(status, code, message)
        self.unsent += self.reply.fail(status, code, message)
        # A failure also breaks the connection off, for clients that overlook the event.
        return await (self.end() if status < 500 else self.flush())

    def close(self) -> None:
        self.hold(False)
        if self._held:
            self._route.services.metrics.held.observe(self._held)

    def _wait_to_beat(self) -> None:
        def start() -> None:
            self._beating = asyncio.create_task(self._beat())

        self._timer = asyncio.get_running_loop().call_later(self._route.settings.heartbeat_seconds, start)

    async def _beat(self) -> None:
        """Safe to cancel: a write waits only before it has sent anything."""
        await self.open()
        loud = self._client.header("user-agent").startswith(harnesses.NEEDS_LOUD_HEARTBEAT)
        earlier = self.unsent
        await self._client.write(earlier + self.reply.heartbeat(loud))
        self.unsent = self.unsent[len(earlier) :]
        self._wait_to_beat()

    def _silence(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._beating:
            self._beating.cancel()
        self._timer = self._beating = None
