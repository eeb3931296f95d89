"""The proxy's output. It is written by threads, so a pipe that nobody reads, or a full disk, holds up no request."""

import logging
import os
import queue
import sys
import threading
from functools import cache
from typing import TextIO

_MOST_WAITING = 1000
_FLUSH_SECONDS = 1


class _Output(logging.Handler):
    """Keeps the lines that its stream cannot take yet, up to a limit, and says later how many it dropped."""

    def __init__(self, stream: TextIO | None) -> None:
        super().__init__()
        self._lines: queue.Queue[str] = queue.Queue(_MOST_WAITING)
        self._dropped = 0
        # Python has no stream for a descriptor that was closed at start, whose number may now be a socket's.
        self._open = stream is not None
        if stream:
            threading.Thread(target=self._write, args=(stream.fileno(), stream.encoding), daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if not self._open:
            return
        gap = f"({self._dropped} lines were dropped, because nothing read this output)\n" if self._dropped else ""
        try:
            self._lines.put_nowait(f"{gap}{self.format(record)}\n")
            self._dropped = 0
        except queue.Full:
            self._dropped += 1

    def flush(self) -> None:
        """`logging` calls this at exit."""
        with self._lines.all_tasks_done:
            self._lines.all_tasks_done.wait_for(lambda: not self._lines.unfinished_tasks, _FLUSH_SECONDS)

    def _write(self, descriptor: int, encoding: str) -> None:
        while True:
            # Not through the stream: Python cannot exit while a thread holds the lock of its buffer.
            data = self._lines.get().encode(encoding, "backslashreplace")
            try:
                while data:
                    data = data[os.write(descriptor, data) :]
            except OSError:
                pass  # there is nowhere left to say so
            self._lines.task_done()


def start() -> None:
    """Sends all logging, and Python's warnings, to stderr."""
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S", handlers=[_Output(sys.stderr)])
    logging.captureWarnings(True)
    logging.getLogger("loopbreak").setLevel(logging.INFO)


def say(text: str) -> None:
    """`print`, which neither waits nor fails."""
    _stdout().handle(logging.makeLogRecord({"msg": text}))


def flush() -> None:
    """Waits briefly for what is unwritten. For a process that ends by a signal, and so runs no exit handler."""
    for output in (_stdout(), *logging.getLogger().handlers):
        output.flush()


@cache
def _stdout() -> _Output:
    return _Output(sys.stdout)
