"""Holds or releases the frames of a reply: the model's bytes in, the client's bytes out.

Frames leave in the order they came. Until something is dropped or added, they leave untouched.
"""

from collections import deque
from collections.abc import Callable

from proxy.breaker.guard import Guard
from proxy.breaker.referee import Referee
from proxy.detect.verdict import Verdict
from proxy.dialects.protocol import CallPart, Finished, Frame, Reply, Text


class Gate:
    """For one reply of the model's. `trouble` is told the cause whenever bytes have to pass unjudged."""

    def __init__(
        self, guard: Guard, reply: Reply, most_event: int, most_held: int, trouble: Callable[[str], None]
    ) -> None:
        self.guard, self.reply = guard, reply
        self.referees: dict[int, Referee] = {}
        self.finished = False  # whether the model has said that it is done
        self.failed = False  # whether the server has sent an error
        self.shy = False  # keeps back the frames that say nothing, so that the status can still be an error's
        self.refuses_all: Verdict | None = None
        self.relays_errors = True  # not so in a second ask, where the refusal is the better answer
        self.single = (reply.request.get("n") or 1) == 1
        self._framing = reply.begin()
        self._most_pending = most_event if reply.streamed else most_held
        self._most_held = most_held
        self._trouble = trouble
        self._queue: deque[Frame] = deque()
        self._queued = 0
        self._held: set[int] = set()
        self._dropped: set[int] = set()
        self._delivered: set[int] = set()
        self._judging = True
        self._reading = True

    @property
    def holding(self) -> bool:
        return bool(self._queue or self._dropped)

    @property
    def flagged(self) -> Referee | None:
        return next((referee for referee in self.referees.values() if referee.verdict), None)

    @property
    def cut(self) -> bool:
        return self.single and 0 in self.referees and self.referees[0].cut

    @property
    def torn(self) -> bool:
        """Whether the client has part of a call that it will not get the rest of."""
        return not self._delivered.isdisjoint(self._dropped)

    def referee(self, choice: int = 0) -> Referee:
        if choice not in self.referees:
            self.referees[choice] = Referee(self.guard, self._held, self._dropped, may_cut=self.single)
            self.referees[choice].refuses_all = self.refuses_all
        return self.referees[choice]

    def feed(self, chunk: bytes) -> bytes:
        if not self._reading:
            return chunk
        out = b""
        for raw in self._framing.split(chunk):
            if self.cut:
                break
            out += self._take(raw)
        if len(self._framing.pending) > self._most_pending and not self.reply.editing:
            self._give_up("size")
            self._reading = False
            out += self._release() + self._framing.pending
            self._framing.pending.clear()
        return out

    def end(self) -> bytes:
        """The upstream has closed its reply in good order."""
        out = self._take(bytes(self._framing.pending)) if self._framing.pending and not self.cut else b""
        self._framing.pending.clear()
        if not self.finished and not self.failed and self._held:
            # Servers have been seen to leave the ending out. A call that is whole is judged as ever.
            if all(referee.has_whole_calls for referee in self.referees.values()):
                self._judge(Frame(b"", None, [Finished(choice) for choice in self.referees]))
            else:
                return out
        self.shy = False
        return out + self._release()

    @property
    def unfinished(self) -> bool:
        """After `end`: whether a held call never arrived in full."""
        return bool(self._held) and not self.failed

    def stop(self, verdict: Verdict) -> bytes:
        """End the reply from outside."""
        for choice in self.referees or [0]:
            self.referee(choice).stop(verdict)
        self.reply.editing = True
        return self._release()

    def wake(self) -> bytes:
        """Let the opening frames go, which a heartbeat has to follow."""
        self.shy = False
        return self._release()

    def _take(self, raw: bytes) -> bytes:
        try:
            frame = self.reply.read(raw)
        except Exception:
            self._trouble("reply")
            if self.reply.editing:
                return b""  # it could hold part of a dropped call
            frame = Frame(raw)
        if frame.pieces and self._judging:
            self._judge(frame)
        if self.failed:
            return self._after_failure() + (raw if self.relays_errors else b"")
        if not self._queue and not self._held and not self.shy:
            return self._write(frame)
        self._queue.append(frame)
        self._queued += len(raw)
        if self._queued > self._most_held:
            self._give_up("size")
        return self._release()

    def _judge(self, frame: Frame) -> None:
        try:
            for piece in frame.pieces:
                if type(piece) is Text:
                    referee = self.referees.get(piece.choice) or self.referee(piece.choice)
                    referee.hear_text(piece)
                elif type(piece) is CallPart:
                    referee = self.referee(piece.choice)
                    referee.hear_call(piece)
                elif type(piece) is Finished:
                    referee = self.referee(piece.choice)
                    referee.finish()
                    self.finished = True
                else:
                    self.failed = True
                    return
                if referee.verdict:
                    self.reply.editing = True
        except Exception:
            self._give_up("rule")

    def _give_up(self, cause: str) -> None:
        self._trouble(cause)
        self._judging = self.shy = False
        self._held.clear()

    def _after_failure(self) -> bytes:
        """No held call goes out before the server's error."""
        self._dropped |= self._held if self.relays_errors else self._held | self._delivered
        self._held.clear()
        self.reply.editing |= bool(self._dropped)
        return self.wake()

    def _release(self) -> bytes:
        queue, out = self._queue, []
        if self.shy and not self.reply.streamed:
            self.shy = False
        if self.shy and not self._speaks():
            return b""
        while queue and not self._waits(queue[0]):
            self._queued -= len(queue[0].raw)
            out.append(self._write(queue.popleft()))
        return b"".join(out)

    def _speaks(self) -> bool:
        """Whether any frame that could leave now says something."""
        for frame in self._queue:
            if self._waits(frame):
                return False
            for piece in frame.pieces:
                if type(piece) is Text or (type(piece) is CallPart and piece.number not in self._dropped):
                    self.shy = False
                    return True
        if self._dropped:  # what is left of them need not be looked at again
            self._queue = deque(frame for frame in self._queue if not any(type(p) is CallPart for p in frame.pieces))
        return False

    def _waits(self, frame: Frame) -> bool:
        return any(type(piece) is CallPart and piece.number in self._held for piece in frame.pieces)

    def _write(self, frame: Frame) -> bytes:
        for piece in frame.pieces:
            if type(piece) is CallPart and piece.number not in self._dropped:
                self._delivered.add(piece.number)
        try:
            return self.reply.write(frame, self._dropped)
        except Exception:
            self._trouble("reply")
            return b"" if self.reply.editing else frame.raw
