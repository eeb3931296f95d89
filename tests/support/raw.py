"""Both ends of the proxy as bare sockets, for what a well-behaved server or client would never send."""

import asyncio
import contextlib
import socket
import struct
from dataclasses import dataclass

import h11

EVENTS = "text/event-stream"


@dataclass
class Received:
    method: bytes
    target: bytes
    headers: list
    body: bytes = b""


class Peer:
    """One connection."""

    def __init__(self, reader, writer, role):
        self.reader, self.writer = reader, writer
        self.parser = h11.Connection(role, max_incomplete_event_size=1 << 20)

    async def event(self):
        while (event := self.parser.next_event()) is h11.NEED_DATA:
            self.parser.receive_data(await self.reader.read(1 << 16))
        return event

    async def write(self, data):
        self.writer.write(data)
        await self.writer.drain()

    async def rest(self):
        parts = []
        while isinstance(event := await self.event(), h11.Data):
            parts.append(event.data)
        return b"".join(parts)

    def reset(self):
        linger = struct.pack("ii", 1, 0)
        self.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        self.writer.transport.abort()


class Asking(Peer):
    """The upstream's end."""

    async def begin(self, kind=EVENTS, status=200, headers=b""):
        head = b"HTTP/1.1 %d OK\r\ncontent-type: %s\r\ntransfer-encoding: chunked\r\n" % (status, kind.encode())
        await self.write(head + headers + b"\r\n")

    async def send(self, *chunks):
        for chunk in filter(None, chunks):
            await self.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            await asyncio.sleep(0)

    async def end(self):
        await self.write(b"0\r\n\r\n")

    async def answer(self, body=b"{}", kind="application/json", status=200, headers=b""):
        head = b"HTTP/1.1 %d OK\r\ncontent-type: %s\r\ncontent-length: %d\r\n" % (status, kind.encode(), len(body))
        await self.write(head + headers + b"\r\n" + body)

    async def stall(self):
        """Until the proxy hangs up."""
        await self.reader.read()


class Raw:
    """An upstream for `start(model=...)`. Each script gets one connection; the last gets all that follow."""

    def __init__(self, *scripts, tls=None):
        self.scripts, self.tls = scripts or [Asking.answer], tls
        self.received = []
        self.connections = 0
        self._tasks = set()

    @property
    def busy(self):
        return len(self._tasks)

    @contextlib.asynccontextmanager
    async def serving(self):
        server = await asyncio.start_server(self._handle, "127.0.0.1", 0, ssl=self.tls)
        try:
            yield f"{'https' if self.tls else 'http'}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        finally:
            server.close()
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _handle(self, reader, writer):
        self._tasks.add(task := asyncio.current_task())
        self.connections += 1
        peer = Asking(reader, writer, h11.SERVER)
        try:
            with contextlib.suppress(ConnectionError, h11.RemoteProtocolError):
                if isinstance(head := await peer.event(), h11.Request):
                    self.received.append(Received(head.method, head.target, list(head.headers), await peer.rest()))
                    await self.scripts[min(len(self.received), len(self.scripts)) - 1](peer)
        finally:
            writer.close()
            self._tasks.discard(task)


class Calling(Peer):
    """The client's end."""

    got = b""

    async def ask(self, target, body=b"", method=b"POST", headers=b"", *, length=True):
        # The parser only has to know whether the answer can have a body.
        self.parser.send(h11.Request(method=method, target="/", headers=[("host", "proxy")]))
        self.parser.send(h11.EndOfMessage())
        headers += b"content-length: %d\r\n" % len(body) if length and body else b""
        await self.write(b"%s %s HTTP/1.1\r\nhost: localhost\r\n%s\r\n%s" % (method, target, headers, body))

    async def until(self, enough):
        """Read the answer's body until `enough` holds of it."""
        async with asyncio.timeout(30):
            while not enough(self.got):
                event = await self.event()
                assert isinstance(event, h11.Response | h11.Data), self.got
                self.got += getattr(event, "data", b"")

    async def answer(self):
        async with asyncio.timeout(30):
            head, body = await self.event(), await self.rest()
        return head.status_code, list(head.headers), body


@contextlib.asynccontextmanager
async def calling(url):
    reader, writer = await asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
    try:
        yield Calling(reader, writer, h11.CLIENT)
    finally:
        writer.transport.abort()
