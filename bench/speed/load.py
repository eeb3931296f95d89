"""The client: one connection, kept alive, that notes when each part of a reply arrives."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field

import httptools
import orjson

# LiteLLM does not start without a key of its own.
KEY = f"sk-{secrets.token_hex(24)}"


@dataclass
class Reply:
    sent: float
    status: int = 0
    parts: list[bytes] = field(default_factory=list)
    times: list[float] = field(default_factory=list)

    @property
    def body(self) -> bytes:
        return b"".join(self.parts)

    @property
    def text(self) -> str:
        events = [orjson.loads(line[6:]) for line in self.body.splitlines() if line.startswith(b"data: {")]
        return "".join(choice["delta"].get("content") or "" for event in events for choice in event["choices"])

    @property
    def finished(self) -> bool:
        return self.status == 200 and self.body.endswith(b"data: [DONE]\n\n") and b'"call_' in self.body


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.parser, self.done = transport, httptools.HttpResponseParser(self), None

    def connection_lost(self, error):
        self.on_message_complete()

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_headers_complete(self):
        self.reply.status = self.parser.get_status_code()

    def on_body(self, body):
        self.reply.parts.append(body)
        self.reply.times.append(time.perf_counter())

    def on_message_complete(self):
        if self.done and not self.done.done():
            self.done.set_result(self.reply)

    def ask(self, body: bytes, path: str = "/v1/chat/completions") -> asyncio.Future:
        method = "POST" if body else "GET"
        head = f"{method} {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {KEY}\r\n"
        head += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
        self.reply, self.done = Reply(time.perf_counter()), asyncio.get_running_loop().create_future()
        self.transport.writelines([head.encode(), body])  # a copy of a huge body would show as a gap
        return self.done

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.transport.close()


async def connect(port: int) -> Connection:
    return (await asyncio.get_running_loop().create_connection(Connection, "127.0.0.1", port))[1]


async def once(port: int, body: bytes, path: str = "/v1/chat/completions") -> Reply:
    with await connect(port) as connection:
        return await connection.ask(body, path)
