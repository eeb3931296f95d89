"""Calls written into the text, where a server's parser missed them. Some harnesses run them all the same."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import orjson

from proxy.conversation import Call, jsontext

_CLOSINGS = {
    "<invoke": "</invoke>",
    "<function=": "</function>",
    "<function_calls>": "</function_calls>",
    "<tool_call>": "</tool_call>",
}
_OPENING = re.compile(r"<invoke(?=\s)|<function=|<function_calls>|<tool_call>")
_LONGEST = max(map(len, _CLOSINGS.values()))
_NAMED = re.compile(r"""<(?:invoke\s+name|function)=["']?([^\s"'<>]+)["']?\s*>""")
_PARAMETER = re.compile(r"""<parameter(?:\s+name)?=["']?([^\s"'<>]+)["']?\s*>""")
# As in CommonMark, which Qwen Code follows. Backticks anywhere else in a line quote nothing from it.
_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})(.*)", re.MULTILINE)


class Scanner:
    """Finds the blocks of markup in a text that arrives in fragments. What stands in a code fence is only quoted."""

    def __init__(self) -> None:
        self.at = 0  # where the text begins that is, or may turn out to be, an unfinished block
        self._fence = ""  # the one that is open
        self._prose: list[str] = []  # what has not been searched for fences yet
        self._closing = ""
        self._block: list[str] = []
        self._tail = ""  # what may be the beginning of a tag

    @property
    def pending(self) -> bool:
        return bool(self._closing or self._tail)

    def feed(self, fragment: str) -> Iterator[tuple[int, str]]:
        """The blocks that end in this fragment, each with its offset in the whole text."""
        text, done = self._tail + fragment, 0
        while True:
            if self._closing:
                if (end := text.find(self._closing, done)) < 0:
                    keep = max(done, len(text) - _LONGEST)
                    self._block.append(text[done:keep])
                    self._tail = text[keep:]
                    return
                done, self._tail = end + len(self._closing), text[done : end + len(self._closing)]
                yield from self.end()
            opening = _OPENING.search(text, done)
            upto = opening.start() if opening else _unfinished(text, done)
            self._prose.append(text[done:upto])
            if opening and self._is_fenced():
                upto = opening.end()
            elif opening:
                self._closing = _CLOSINGS[opening[0]]
            self.at, done = self.at + upto - done, upto
            if not opening:
                self._tail = text[done:]
                return

    def end(self) -> Iterator[tuple[int, str]]:
        """The block under way, as far as it came."""
        at, block, was_open = self.at, "".join(self._block) + self._tail, self._closing
        self.at, self._closing, self._block, self._tail = at + len(block), "", [], ""
        if was_open:
            yield at, block

    def _is_fenced(self) -> bool:
        """For a tag that opens here."""
        for fence, rest in _FENCE.findall("".join(self._prose)):
            if not self._fence:
                self._fence = fence
            elif fence.startswith(self._fence) and not rest.strip():
                self._fence = ""
        self._prose = ["<"]
        return bool(self._fence)


def _unfinished(text: str, start: int) -> int:
    """Where the end of the text may be the beginning of a tag."""
    at = text.rfind("<", max(start, len(text) - _LONGEST))
    return at if at >= 0 and any(opening.startswith(text[at:]) for opening in _CLOSINGS) else len(text)


def stripped(text: str) -> str:
    """The text without its blocks, fenced or not."""
    kept, done = [], 0
    while opening := _OPENING.search(text, done):
        kept.append(text[done : opening.start()])
        end = text.find(closing := _CLOSINGS[opening[0]], opening.end())
        done = len(text) if end < 0 else end + len(closing)
    return "\n\n".join(filter(None, map(str.strip, [*kept, text[done:]])))


def readings(block: str) -> Iterator[Call]:
    """The calls that a block may stand for. Tags give no types, so each harness guesses which values are JSON."""
    _, *named = _NAMED.split(block)
    for name, inside in zip(named[::2], named[1::2], strict=True):
        _, *given = _PARAMETER.split(inside)
        values = [value.partition("</parameter>")[0].removeprefix("\n").removesuffix("\n") for value in given[1::2]]
        for kinds in ((), (dict, list), (dict, list, int, float, bool)):
            arguments = {key: _typed(value, kinds) for key, value in zip(given[::2], values, strict=True)}
            yield Call(name, orjson.dumps(arguments).decode())
    if not named:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            call = jsontext.loads(block.partition(">")[2].removesuffix("</tool_call>"))
            arguments = call["arguments"]
            yield Call(str(call["name"]), arguments if type(arguments) is str else orjson.dumps(arguments).decode())


def _typed(value: str, kinds: tuple[type, ...]) -> Any:
    with contextlib.suppress(ValueError):
        if isinstance(parsed := orjson.loads(value), kinds):
            return parsed
    return value
