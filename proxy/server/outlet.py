"""Writes a guarded reply to the client, and keeps its idle timer alive while we hold things back."""

import asyncio
import time
from collections.abc import Callable

from proxy.dialects.protocol import Reply
from proxy.server.client import Headers, end_to_end
from proxy.server.route import Route


class Outlet:
    """The status goes out with the first bytes, so until then it can still be an error's."""

    def __init__(self, route: Route, reply: Reply, heartbeat: Callable[[], bytes]) -> None:
        self.headers: Headers = [(b"content-type", reply.content_type.encode())]
        self._route, self._client, self._reply = route, route.client, reply
        self._heartbeat = heartbeat
        self._beating: asyncio.Task[None] | None = None
        self._held_since: float | None = None
        self._held = 0.0
        self._writing = False

    async def open(self) -> None:
        # A stream's length is no longer the upstream's once anything is dropped.
        await self._client.start(200, end_to_end(self.headers, b"content-length"))

    async def write(self, data: bytes) -> None:
        self._writing = True
        if not self._client.started:
            await self.open()
        await self._client.write(data)
        self._writing = False

    def hold(self, holding: bool) -> None:
        if holding == (self._held_since is not None):
            return
        if self._held_since is None:
            self._held_since = time.monotonic()
            self._beating = asyncio.create_task(self._beat()) if self._reply.streamed else None
        else:
            self._held += time.monotonic() - self._held_since
            self._held_since = None
            if self._beating:
                self._beating.cancel()

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(self._route.settings.heartbeat_seconds)
            if not self._writing:
                # Shielded, as the bytes may include frames that the gate has let go.
                await asyncio.shield(self.write(self._heartbeat()))

    async def end(self, data: bytes) -> None:
        self.hold(False)
        if not self._client.started and not self._reply.streamed:
            return await self._client.answer(200, self.headers, data)
        if not self._client.started:
            await self.open()
        return await self._client.end(data)

    async def fail(self, status: int, code: str, message: str, *, before: bytes = b"") -> None:
        """An HTTP error if nothing has gone out, else the API's in-stream error."""
        self.hold(False)
        if not self._client.started:
            return await self._route.error(status, code, message)
        error = before + self._reply.fail(code, message)
        # A failure of the upstream's also breaks the connection off, for clients that overlook the event.
        return await (self._client.end(error) if status < 500 else self._client.write(error))

    def close(self) -> None:
        self.hold(False)
        if self._held:
            self._route.services.metrics.held.observe(self._held)
