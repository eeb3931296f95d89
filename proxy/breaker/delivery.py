"""What has left a gate for the client, which decides how the reply can still end."""

import sys
from collections.abc import Callable, Container

from proxy.breaker.events import RecordFault
from proxy.dialects.protocol import CallPart, Codec, Frame, Text


class Unreadable(Frame):
    pass


class Delivery:
    def __init__(self, codec: Codec, dropped: Container[int], fault: Callable[[RecordFault], None]) -> None:
        self.calls: dict[int, int] = {}  # the choice of each call that has begun to leave, by its number
        self.text = 0  # characters
        self.reasoned = False
        self.lost = 0  # frames that were left out unread
        self._codec, self._dropped, self._fault = codec, dropped, fault

    def count(self, fragment: str, reasoning: bool) -> None:
        if reasoning:
            self.reasoned |= bool(fragment)
        else:
            self.text += len(fragment)

    def write(self, frame: Frame, *, edit: bool) -> bytes:
        for piece in frame.pieces:
            if type(piece) is Text:
                self.count(piece.fragment, piece.reasoning)
            elif type(piece) is CallPart and piece.number not in self._dropped:
                self.calls[piece.number] = piece.choice
        if edit and frame.data is None and not frame.pieces:
            self.lost += type(frame) is Unreadable
            return b""
        try:
            return self._codec.write(frame, self._dropped, edit=edit)
        except Exception:
            self._fault(RecordFault("reply", sys.exception()))
            self.lost += edit
            return b"" if edit else frame.raw
