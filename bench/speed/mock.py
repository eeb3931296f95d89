"""The upstream: as cheap as can be, so that it leaves the cores to the proxies.

`GET /set/EVENTS/PACE` sets how many words each reply has before its tool call, and the seconds between them.
`POST /calls` sets the calls of the next reply.
"""

import asyncio
import secrets
import sys
import time

import httptools
import orjson
import uvloop

from bench.speed.traffic import long_text, tokens

_HEAD = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "mock"}


def _chunk(delta: dict, finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return _framed(b"data: " + orjson.dumps(_HEAD | {"choices": [choice]}) + b"\n\n")


def _framed(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


def _call() -> dict:
    function = {"name": "read", "arguments": '{"path": "NOTES.md"}'}
    return {"index": 0, "id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}


class Connection(asyncio.Protocol):
    events = 1
    pace = 0.0
    calls = b""
    words: list[bytes]
    huge: bytes  # the one event that the model `huge` answers with

    def connection_made(self, transport):
        self.transport, self.parser, self.start = transport, httptools.HttpRequestParser(self), b""
        self.task = None

    def connection_lost(self, error):
        if self.task:
            self.task.cancel()

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_url(self, url):
        self.url, self.start = url, b""

    def on_body(self, body):
        self.start = self.start or body[:60]
        if self.url == b"/calls":
            Connection.calls += body

    def on_message_complete(self):
        if self.url.startswith(b"/set/"):
            _, _, events, pace = self.url.split(b"/")
            Connection.events, Connection.pace = int(events), float(pace)
        if not self.url.endswith(b"/chat/completions"):
            self._whole({})
        elif b'"stream":false' in self.start:
            message = {"role": "assistant", "content": None, "tool_calls": [_call()]}
            self._whole(_HEAD | {"choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}]})
        else:
            self.task = asyncio.ensure_future(self._stream())

    def _whole(self, value):
        body = orjson.dumps(value)
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(body)
        self.transport.write(head + body)

    async def _stream(self):
        write, due = self.transport.write, time.monotonic()
        write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        write(_chunk({"role": "assistant", "content": None}))
        for word in [self.huge] if b'"huge"' in self.start else self.words[: self.events]:
            write(word)
            if self.pace:
                due += self.pace
                await asyncio.sleep(due - time.monotonic())
        calls, Connection.calls = orjson.loads(self.calls) if self.calls else [_call()], b""
        chunks = [_chunk({"tool_calls": [call | {"index": index}]}) for index, call in enumerate(calls)]
        write(b"".join(chunks) + _chunk({}, "tool_calls") + _framed(b"data: [DONE]\n\n") + _framed(b""))


async def serve(port: int) -> None:
    Connection.words = [_chunk({"content": token}) for token in tokens()]
    Connection.huge = _chunk({"content": long_text(15_000_000)})
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))
