"""What replies that are not streamed have in common: one frame, edited once at the end."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from typing import Any

import orjson

from proxy.conversation import Turn
from proxy.dialects.framing import Body
from proxy.dialects.protocol import CallPart, Finished, Frame, Framing, Json, Piece, Reply, Text


def add_usage(earlier: Any, later: Any) -> Any:
    """The sum of two usage objects, field by field."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return {key: add_usage(earlier.get(key), later.get(key)) for key in earlier | later}
    if type(earlier) is int and type(later) is int:
        return earlier + later
    return earlier if later is None else later


def paragraphs(*texts: str | None) -> str:
    return "\n\n".join(filter(None, texts))


class Whole(Reply):
    """Only the model's last reply is delivered, as nothing of an earlier one has gone out. Usage still adds up."""

    def __init__(self, request: Json) -> None:
        super().__init__(request)
        self._data: Json | None = None
        self._dropped: Container[int] = ()
        self._usage: Json | None = None
        self._change: Callable[[str], str] = str
        self._before = ""
        self._after: dict[int, str] = defaultdict(str)

    @abstractmethod
    def turns(self, data: Json) -> list[Turn]:
        """What each choice says."""

    @abstractmethod
    def blank(self) -> Json:
        """A reply that says nothing, for when the model was not asked."""

    @abstractmethod
    def edit(self, data: Json, choice: int, kept: list[bool], before: str, after: str) -> None:
        """Keep some of a choice's calls, and put paragraphs around its text. With no call left, it ends its turn.

        Otherwise the model's ending stays, which may say that the last call was cut short.
        """

    @abstractmethod
    def rewrite_in(self, data: Json, change: Callable[[str], str]) -> None: ...

    def usage_of(self, data: Json) -> Json | None:
        return data.get("usage")

    def with_usage(self, data: Json, usage: Json) -> Json:
        return data | {"usage": usage}

    def begin(self) -> Framing:
        return Body()

    def read(self, raw: bytes) -> Frame:
        data = orjson.loads(raw)
        self.id = data.get("id") or ""
        self.tokens = count_tokens(self.usage_of(data))
        return Frame(raw, data, list(self._pieces(data)))

    def _pieces(self, data: Json) -> Iterator[Piece]:
        number = 0
        for choice, turn in enumerate(self.turns(data)):
            yield Text(turn.reasoning, True, choice)
            yield Text(turn.text, False, choice)
            for step in turn.steps:
                yield CallPart(number, step.call.name, step.call.arguments, step.call.id, choice)
                number += 1
            yield Finished(choice)

    def write(self, frame: Frame, dropped: Container[int]) -> bytes:
        if not self.editing:
            return frame.raw
        if frame.data is not None:
            self._data, self._dropped = frame.data, dropped
            self._usage = add_usage(self._usage, self.usage_of(frame.data))
            self._before = self._after.pop(0, "")
        return b""

    def say(self, paragraph: str, choice: int = 0) -> bytes:
        self._after[choice] = paragraphs(self._after[choice], paragraph)
        return b""

    def rewrite(self, change: Callable[[str], str]) -> None:
        self._change = change

    def close(self) -> bytes:
        data, number = self._data or self.blank(), 0
        self.rewrite_in(data, self._change)
        for choice, turn in enumerate(self.turns(data)):
            kept = [number + index not in self._dropped for index in range(len(turn.steps))]
            number += len(kept)
            if self._before or self._after[choice] or not all(kept):
                self.edit(data, choice, kept, self._before, self._after[choice])
        self.id = data.get("id") or ""
        return orjson.dumps(self.with_usage(data, self._usage) if self._usage else data)


def count_tokens(usage: Json | None) -> int:
    """Tokens in and out, under whichever names the API has for them."""
    if not isinstance(usage, dict):
        return 0
    names = ("input_tokens", "cache_read_input_tokens", "output_tokens", "prompt_eval_count", "eval_count")
    counts = {name: count for name, count in usage.items() if type(count) is int}
    return counts.get("total_tokens") or sum(counts.get(name, 0) for name in names)
