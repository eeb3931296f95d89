"""A reply that repeats itself holds the GPU until the context is full. This watches one stream of text for that."""

from collections.abc import Callable
from typing import Literal

from proxy.detect.verdict import Verdict

STRIDE = 512
WINDOW = 4096


class Watcher:
    def __init__(self, kind: Literal["text", "reasoning", "arguments"], source: Callable[[str], bool]) -> None:
        self._kind = kind
        self._source = source
        self._pending = ""
        self._window = ""

    def feed(self, fragment: str) -> Verdict | None:
        self._pending += fragment
        whole = len(self._pending) // STRIDE * STRIDE
        for at in range(0, whole, STRIDE):
            window = self._window = (self._window + self._pending[at : at + STRIDE])[-WINDOW:]
            period = window.find(window[:256], 1)
            if len(window) == WINDOW and 20 < period < 1024 and window.endswith(window[:-period]):
                return Verdict("runaway", f"The reply's {self._kind} repeated one passage for {WINDOW} characters.")
        self._pending = self._pending[whole:]
        return None


def shorten(text: str) -> str:
    if Watcher("text", lambda _: False).feed(text) is None:
        return text
    return text[:1024] + "\n[loopbreak] Repetition removed."
