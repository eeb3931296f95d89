"""Nearly every event of a stream is the one before with another word in it. Only that word needs parsing."""

from dataclasses import dataclass

import orjson

from proxy.dialects.protocol import Frame, Text


@dataclass(slots=True)
class EventTemplate:
    """The bytes around the one piece of text in an event."""

    before: bytes
    after: bytes
    text: Text

    @classmethod
    def of(cls, frame: Frame) -> "EventTemplate | None":
        if len(frame.pieces) != 1 or type(text := frame.pieces[0]) is not Text or len(frame.raw) > 4096:
            return None
        if not text.fragment.strip() or b"\\" in frame.raw:
            return None
        around = frame.raw.split(b'"%b"' % text.fragment.encode())
        return cls(around[0] + b'"', b'"' + around[1], text) if len(around) == 2 else None

    def read(self, chunk: bytes) -> str:
        """The text, if `chunk` is just this event with another string in it."""
        if not (chunk.startswith(self.before) and chunk.endswith(self.after)):
            return ""
        try:
            text: str = orjson.loads(chunk[len(self.before) - 1 : len(chunk) - len(self.after) + 1])
        except orjson.JSONDecodeError:
            return ""
        return text
