"""Nearly every event of a stream is the last one with another word in it. Such words are collected, and read later."""

from dataclasses import dataclass, field, replace

import orjson

from proxy.dialects.protocol import Frame, Text


@dataclass(slots=True)
class EventTemplate:
    """The bytes around the one piece of text in an event."""

    before: bytes
    after: bytes
    text: Text
    room: float = 0  # how many bytes of words, with their quotes, it may still collect
    _words: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, frame: Frame) -> "EventTemplate | None":
        if len(frame.pieces) != 1 or type(text := frame.pieces[0]) is not Text or len(frame.raw) > 4096:
            return None
        if not text.fragment.strip() or b"\\" in frame.raw:
            return None
        around = frame.raw.split(b'"%b"' % text.fragment.encode())
        return cls(around[0] + b'"', b'"' + around[1], text) if len(around) == 2 else None

    def collect(self, chunk: bytes) -> bool:
        """False, and nothing is kept, unless `chunk` is just this event with another string in it."""
        if not (chunk.startswith(self.before) and chunk.endswith(self.after)):
            return False
        quoted = chunk[len(self.before) - 1 : len(chunk) - len(self.after) + 1]
        try:
            word = orjson.loads(quoted)
        except orjson.JSONDecodeError:
            return False
        if "<" in word or len(quoted) >= self.room:  # `<` may open a call, which has to be held
            return False
        self.room -= len(quoted)
        self._words.append(word)
        return True

    def drain(self) -> Text:
        words, self._words = self._words, []
        return replace(self.text, fragment="".join(words), item=None)
