"""Where one event of a stream ends and the next begins. Works on bytes: U+2028 is legal inside a JSON string."""

import re
from typing import Any

import orjson

from proxy.conversation import jsontext

# A CR at the very end may be half of a CRLF, so it waits for the next byte.
_BLANK_LINE = re.compile(rb"(?:\r\n|\n|\r(?=[^\n]))(?:\r\n|\n|\r(?=[^\n]))")
_TWO_NEWLINES = re.compile(rb"\n\n")
_NEWLINE = re.compile(rb"\n")


class Body:
    """A reply that is not streamed: all of it is pending until the end."""

    def __init__(self) -> None:
        self.pending = bytearray()

    def split(self, chunk: bytes) -> list[bytes]:
        self.pending += chunk
        return []

    def parse(self, raw: bytes) -> Any:
        return jsontext.loads(raw)


class Lines(Body):
    """Newline-delimited JSON."""

    end = _NEWLINE

    def split(self, chunk: bytes) -> list[bytes]:
        searched = max(len(self.pending) - 3, 0)
        self.pending += chunk
        frames, start = [], 0
        for match in self.end.finditer(self.pending, searched):
            frames.append(bytes(memoryview(self.pending)[start : match.end()]))
            start = match.end()
        del self.pending[:start]
        return frames


class Events(Lines):
    """Server-sent events."""

    end = _TWO_NEWLINES

    def split(self, chunk: bytes) -> list[bytes]:
        if b"\r" in chunk:
            self.end = _BLANK_LINE  # which is far slower to search for
        elif not self.pending and chunk.find(b"\n\n") == len(chunk) - 2 > 0:
            return [chunk]  # as nearly every read is
        return super().split(chunk)

    def parse(self, raw: bytes) -> Any:
        return jsontext.loads(event_data(raw))


def event_data(raw: bytes) -> bytes:
    """An event's data; empty for a comment."""
    if raw.startswith(b"data: {") and raw.find(b"\n") == len(raw) - 2:
        return raw[6:-1]
    return b"\n".join([line[5:] for line in raw.splitlines() if line.startswith(b"data:")]).strip()


def data_event(data: Any) -> bytes:
    return b"data: " + orjson.dumps(data) + b"\n\n"


def typed_event(data: dict[str, Any]) -> bytes:
    return f"event: {data['type']}\n".encode() + data_event(data)
