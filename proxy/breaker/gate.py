"""Holds or releases the frames of a reply: the model's bytes in, the client's bytes out.

Frames leave in the order they came. Until something is dropped or added, they leave untouched, and so does whatever
cannot be read. After that, unread bytes could belong to a dropped call, so they never leave.
"""

from collections import deque
from collections.abc import Callable

from proxy.breaker.breaker import Breaker
from proxy.breaker.referee import Referee
from proxy.detect.verdict import Verdict
from proxy.dialects.mould import Mould
from proxy.dialects.protocol import CallPart, Closed, Failed, Finished, Frame, Json, Piece, Reply, Text

_MOST_CHOICES = 256
_PER_PIECE = 64  # about what it costs to keep a fragment, beside its characters
# Stands for the data of a held frame. Parsed, that takes several times the memory of its bytes.
_SHELVED: Json = {}


class _Unread(Frame):
    pass


class Gate:
    """For one reply of the model's. `trouble` is told the cause whenever bytes have to pass unjudged."""

    def __init__(
        self, breaker: Breaker, reply: Reply, most_event: int, most_held: int, trouble: Callable[[str], None]
    ) -> None:
        self.breaker, self.reply = breaker, reply
        self.refuses_all: Verdict | None = None
        self.relays_errors = True  # not so in a second ask, where the refusal is the better answer
        self.single = reply.request.get("n") in (None, 1)

        self.referees: dict[int, Referee] = {}
        self.spoke = False  # whether any text, reasoning or call has left
        self.finished = False  # whether the model has said that it is done
        self.failed = False  # whether the server has sent an error
        self.cut = False  # whether the rest of the reply is unwanted
        self.broken = ""  # why the client's reply must not end as if all were well
        self.reading = True  # not so past a limit, when bytes pass as they come

        self._framing = reply.begin()
        self._most_pending = most_event if reply.streamed else most_held
        self._most_held = most_held
        self._trouble = trouble
        self._queue: deque[Frame] = deque()
        self._size = 0  # of the queue, and of what the referees keep
        self._held: set[int] = set()
        self._dropped: set[int] = set()
        self._delivered: dict[int, int] = {}  # the choice of each call that has begun to leave
        self._mould: Mould | None = None
        self._judging = True
        self._lost = False  # whether a frame was left out unread

    @property
    def holding(self) -> bool:
        """Whether the client may hear nothing though the model is busy."""
        return bool(self._queue) or self.reply.editing

    @property
    def flagged(self) -> Referee | None:
        return next((referee for referee in self.referees.values() if referee.verdict), None)

    @property
    def torn(self) -> bool:
        """Whether the client has part of a call that it will not get the rest of."""
        return not self._dropped.isdisjoint(self._delivered)

    def delivers(self, choice: int = 0) -> bool:
        """Whether the client has a call in this choice."""
        return choice in self._delivered.values()

    def referee(self, choice: int = 0) -> Referee:
        if choice not in self.referees:
            self.referees[choice] = Referee(self.breaker, self._held, self._dropped, may_cut=self.single)
            self.referees[choice].refuses_all = self.refuses_all
            self.finished = False
        return self.referees[choice]

    def feed(self, chunk: bytes) -> bytes:
        if not self.reading:
            return chunk
        untouched = not (self.reply.editing or self._queue or self._framing.pending or self._size > self._most_held)
        if untouched and self._mould and (text := self._mould.read(chunk)):
            self._judge([text])
            return chunk
        out = b""
        for raw in self._framing.split(chunk):
            if self.cut:
                break
            out += self._take(raw)
        large = len(self._framing.pending) > self._most_pending or self._size > self._most_held
        if large or len(self.referees) > _MOST_CHOICES:
            out += self._overflow()
        return out

    def end(self) -> bytes:
        """The upstream has closed its reply in good order."""
        out = self._take(bytes(self._framing.pending)) if self._framing.pending and not self.cut else b""
        self._framing.pending.clear()
        if self.failed or self.broken:
            return out
        if not self.cut:
            # Servers have been seen to leave the ending out. A call that is whole is judged as ever.
            self._judge([Finished(n) for n, r in self.referees.items() if r.calls() and r.has_whole_calls])
            out += self._release()
        if self._held:
            self.broken = "The upstream ended its reply in the middle of a tool call."
        elif self.reply.editing and not self.finished and not self.cut:
            self.broken = "The upstream ended its reply before it was complete."
        elif self._lost and self._delivered:
            self.broken = "The upstream sent an event that cannot be read, so a tool call may be incomplete."
        return out

    def stop(self, verdict: Verdict) -> bytes:
        """End the reply from outside."""
        for choice in self.referees or [0]:
            self.referee(choice).stop(verdict)
        self.reply.editing = self.cut = True
        return self._release()

    def abandon(self) -> bytes:
        """Give up on a reply that went wrong: none of its calls counts."""
        self._dropped |= self._held | self._delivered.keys()
        self._held.clear()
        self.reply.editing |= bool(self._dropped)
        return self._release()

    def _take(self, raw: bytes) -> bytes:
        try:
            frame = self.reply.read(raw)
        except Exception:
            self._trouble("reply")
            frame = _Unread(raw)
        if frame.pieces:
            self._judge(frame.pieces)
        if self.failed:
            return self._after_failure(frame)
        if not self._queue and not self._held:
            if self.reply.steady:
                self._mould = Mould.of(frame) or self._mould
            return self._write(frame)
        self._queue.append(frame)
        self._size += len(raw)
        out = self._release()
        if self._queue and frame.data and self.reply.streamed:
            frame.data = _SHELVED
        return out

    def _judge(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            try:
                if type(piece) is Text:
                    self._size += len(piece.fragment) + _PER_PIECE
                    if self._judging:
                        referee = self.referees.get(piece.choice) or self.referee(piece.choice)
                        referee.hear_text(piece)
                        if referee.verdict:
                            self._heed(referee)
                elif type(piece) is CallPart:
                    self._size += len(piece.arguments) + _PER_PIECE
                    self.finished = False  # some servers give a finish reason with every call
                    if self._judging:
                        referee = self.referee(piece.choice)
                        referee.hear_call(piece)
                        self._heed(referee)
                elif type(piece) is Finished:
                    self._finish([self.referee(piece.choice)])
                elif type(piece) is Closed:
                    self._finish([r for r in self.referees.values() or [self.referee()] if r.has_whole_calls])
                else:
                    self.failed = True
            except Exception:
                self._give_up("rule")
                self.finished = type(piece) in (Finished, Closed)

    def _finish(self, referees: list[Referee]) -> None:
        for referee in referees if self._judging else ():
            referee.finish()
            self._heed(referee)
        self.finished = not self._judging or all(referee.finished for referee in self.referees.values())

    def _heed(self, referee: Referee) -> None:
        if referee.verdict:
            self.reply.editing = True
            self.cut |= referee.cut and self.single

    def _give_up(self, cause: str) -> None:
        self._trouble(cause)
        self._judging = False
        self._held.clear()
        self.reply.editing |= bool(self._dropped)

    def _overflow(self) -> bytes:
        if self.cut:
            return b""
        if self.reply.editing:
            self.cut = True
            self.broken = "The upstream's reply is larger than loopbreak's limits.event_mb or limits.held_mb."
            return b""
        self._give_up("size")
        self.reading = False
        out = self._release() + self._framing.pending
        self._framing.pending.clear()
        return out

    def _after_failure(self, frame: Frame) -> bytes:
        """No held call goes out with the server's error."""
        out = self.abandon() if self._held else b""
        if not self.relays_errors:
            self.cut = True
            return out
        if not self.reply.editing or frame.pieces == [Closed()]:
            return out + frame.raw
        return out + self._write(frame) if frame.pieces == [Failed()] else out

    def _release(self) -> bytes:
        queue, out = self._queue, []
        while queue and not self._waits(queue[0]):
            frame = queue.popleft()
            self._size -= len(frame.raw)
            if frame.data is _SHELVED:
                frame.data = self._framing.parse(frame.raw)
            out.append(self._write(frame))
        return b"".join(out)

    def _waits(self, frame: Frame) -> bool:
        return any(type(piece) is CallPart and piece.number in self._held for piece in frame.pieces)

    def _write(self, frame: Frame) -> bytes:
        for piece in frame.pieces:
            if type(piece) is Text:
                self.spoke = True
            elif type(piece) is CallPart and piece.number not in self._dropped:
                self._delivered[piece.number] = piece.choice
                self.spoke = True
        if frame.data is None and not frame.pieces and self.reply.editing:
            self._lost |= type(frame) is _Unread
            return b""
        try:
            return self.reply.write(frame, self._dropped)
        except Exception:
            self._trouble("reply")
            self._lost |= self.reply.editing
            return b"" if self.reply.editing else frame.raw
