"""Nearly every event of a stream is the one before with another word in it. Such an event needs no parsing."""

import re
from dataclasses import dataclass

from proxy.dialects.protocol import Frame, Text

_PLAIN = re.compile(rb'[^"<\\\x00-\x1f]+')  # `<` may open a call, which has to be held


@dataclass(slots=True)
class EventTemplate:
    """The bytes around the one piece of text in an event."""

    before: bytes
    after: bytes
    text: Text

    @classmethod
    def of(cls, frame: Frame) -> "EventTemplate | None":
        if len(frame.pieces) != 1 or type(text := frame.pieces[0]) is not Text or b"\\" in frame.raw:
            return None
        if not text.fragment:
            return None
        around = frame.raw.split(b'"%b"' % text.fragment.encode())
        return cls(around[0] + b'"', b'"' + around[1], text) if len(around) == 2 else None

    def read(self, chunk: bytes) -> Text | None:
        """The text, if `chunk` is just this event with another string in it."""
        if not (chunk.startswith(self.before) and chunk.endswith(self.after)):
            return None
        plain = _PLAIN.fullmatch(chunk, len(self.before), len(chunk) - len(self.after))
        return plain and Text(plain[0].decode(errors="replace"), self.text.reasoning, self.text.choice)
