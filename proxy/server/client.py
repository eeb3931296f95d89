"""The client's side of one request, over raw ASGI."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, MutableMapping
from typing import Any

import orjson

Message = MutableMapping[str, Any]
Scope = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade".split()
)


def end_to_end(headers: Iterable[tuple[bytes, bytes]], *also_without: bytes) -> Headers:
    lowered = [(name.lower(), value) for name, value in headers]
    named = (token.strip() for name, value in lowered if name == b"connection" for token in value.lower().split(b","))
    unwanted = _HOP_BY_HOP.union(named, also_without)
    return [header for header in lowered if header[0] not in unwanted]


class Gone(Exception):
    """The client has hung up."""


class Client:
    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.headers: Headers = scope["headers"]
        self.started = self.gone = False
        self._by_name: dict[bytes, bytes] = dict(self.headers)
        self._receive, self._send = receive, send
        self._uploaded = asyncio.Event()
        self._ended = False

    def header(self, name: str) -> str:
        return self._by_name.get(name.encode(), b"").decode("latin-1")

    async def upload(self) -> AsyncIterator[bytes]:
        while True:
            message = await self._receive()
            if message["type"] == "http.disconnect":
                self.gone = True
                self._uploaded.set()
                raise Gone
            if not message.get("more_body"):
                self._uploaded.set()
                yield message.get("body", b"")
                return
            yield message["body"]

    async def body(self, most: int) -> bytes | None:
        """None if it is larger than `most`."""
        if int(self.header("content-length") or 0) > most:
            return None
        chunks, size = [], 0
        async for chunk in self.upload():
            chunks.append(chunk)
            size += len(chunk)
            if size > most:
                return None
        return b"".join(chunks)

    @contextlib.asynccontextmanager
    async def present(self) -> AsyncIterator[None]:
        """Ends the block at once if the client hangs up, even while the upstream has sent nothing."""

        async def watch() -> None:
            await self._uploaded.wait()
            await self._receive()
            if not self._ended:
                scope.reschedule(0)

        try:
            async with asyncio.timeout(None) as scope:
                watcher = asyncio.create_task(watch())
                try:
                    yield
                finally:
                    watcher.cancel()
        except TimeoutError:
            if not scope.expired():
                raise

    async def start(self, status: int, headers: Headers) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})
        self.started = True

    def write(self, data: bytes) -> Awaitable[None]:
        """Waits while the client is slow, so the upstream is read no faster."""
        return self._send({"type": "http.response.body", "body": data, "more_body": True})

    async def end(self, data: bytes = b"") -> None:
        """A reply that is started and never ended breaks off: uvicorn closes the connection without a last chunk."""
        self._ended = True
        await self._send({"type": "http.response.body", "body": data})

    async def answer(self, status: int, headers: Headers, body: bytes) -> None:
        await self.start(status, [*end_to_end(headers, b"content-length"), (b"content-length", b"%d" % len(body))])
        await self.end(body)

    async def error(self, status: int, body: dict[str, Any]) -> None:
        await self.answer(status, [(b"content-type", b"application/json")], orjson.dumps(body))
