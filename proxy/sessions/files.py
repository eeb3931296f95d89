"""Reads saved conversations: JSON or JSONL, gzipped or not, each a request body or a bare list of messages."""

import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any

from proxy import dialects
from proxy.conversation import Conversation, Step, Turn
from proxy.dialects.history import call_of, written
from proxy.dialects.protocol import Dialect, Json

MOST_CHARACTERS = 200 << 20  # in one conversation
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")


@dataclass
class Saved:
    id: Any
    model: str
    conversation: Conversation


@dataclass
class Unreadable:
    where: str
    why: str


def read(name: str) -> Iterator[Saved | Unreadable]:
    """`-` is standard input."""
    shown = "stdin" if name == "-" else name
    found = False
    try:
        with open(sys.stdin.fileno() if name == "-" else name, "rb", closefd=name != "-") as file:
            unpacked: IO[bytes] = gzip.open(file) if file.peek(2)[:2] == b"\x1f\x8b" else file  # type: ignore[assignment]  # noqa: SIM115
            encoding = json.detect_encoding(unpacked.peek(4)[:4])  # type: ignore[attr-defined]
            for where, value in _values(io.TextIOWrapper(unpacked, encoding, errors="surrogateescape"), shown):
                found = True
                yield from _conversations(where, value) if not isinstance(value, Unreadable) else [value]
    except (OSError, EOFError, zlib.error, UnicodeError, OverflowError) as error:
        yield Unreadable(shown, getattr(error, "strerror", None) or str(error))
    else:
        if not found:
            yield Unreadable(shown, "is empty")


def _lines(text: IO[str]) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: text.readline(MOST_CHARACTERS), ""), 1):
        if len(line) == MOST_CHARACTERS:
            raise OverflowError(f"line {number} is longer than 200 MB")
        if not line.isspace():
            yield number, line


def _values(text: IO[str], name: str) -> Iterator[tuple[str, Any]]:
    lines: Iterator[tuple[int, str]] = _lines(text)
    if (first := next(lines, None)) is None:
        return
    number, line = first
    if isinstance(_parse(line, name, number), Unreadable):
        # Either a document of many lines begins, or one of many conversations is bad. The next lines tell.
        ahead = list(islice(lines, 3))
        if line.strip() in ("[", "{") or not any(_stands_alone(later) for _, later in ahead):
            whole = _document([first, *ahead], text)
            value = _parse(whole, name, 1)
            lines = _lines(io.StringIO(whole))
            if not isinstance(value, Unreadable) or not _stands_alone(whole.rstrip().rpartition("\n")[2]):
                yield name, value
                return
            next(lines)
        else:
            lines = chain(ahead, lines)
    messages = []
    for number, line in chain([first], lines):
        value = _parse(line, name, number)
        if _is_message(value):
            messages.append(value)
        else:
            yield f"{name}:{number}", value
    if messages:
        yield name, messages


def _stands_alone(line: str) -> bool:
    return line.startswith(("{", "[")) and not isinstance(_parse(line, "", 0), Unreadable)


def _document(read: list[tuple[int, str]], text: IO[str]) -> str:
    rest = text.read(MOST_CHARACTERS)
    if len(rest) == MOST_CHARACTERS:
        raise OverflowError("is one document of more than 200 MB: save one conversation a line")
    by_number = dict(read)
    return "".join(by_number.get(number, "\n") for number in range(1, read[-1][0] + 1)) + rest


def _parse(text: str, name: str, number: int) -> Any:
    try:
        text.encode()
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = number + min(error.lineno - 1, text.rstrip().count("\n"))
        return Unreadable(f"{name}:{line}", f"not JSON: {error.msg}, column {error.colno}")
    except UnicodeEncodeError as error:
        return Unreadable(f"{name}:{number + text.count(chr(10), 0, error.start)}", "not UTF-8: save the file as UTF-8")
    except (RecursionError, ValueError) as error:
        return Unreadable(f"{name}:{number}", str(error))


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or "call_id" in value) and "messages" not in value


def _conversations(where: str, value: Any) -> Iterator[Saved | Unreadable]:
    if isinstance(value, list) and value and not any(map(_is_message, value)):
        for number, inner in enumerate(value, 1):
            yield _conversation(f"{where}#{number}", inner)
    else:
        yield _conversation(where, value)


def _conversation(where: str, value: Any) -> Saved | Unreadable:
    body = value if isinstance(value, dict) else {"messages": value}
    messages = body.get("messages", body.get("input"))
    if isinstance(body.get("input"), str) and "messages" not in body:
        messages = [{"role": "user", "content": messages}]
    if not isinstance(messages, list):
        return Unreadable(where, "not a conversation: expected a list of messages, or a request with `messages`")
    if odd := [at for at, m in enumerate(messages) if not isinstance(m, dict) or not ("role" in m or "type" in m)]:
        return Unreadable(where, f"message {odd[0]} is not an object with a role")
    if odd := [at for at, message in enumerate(messages) if message.get("role", "user") not in _ROLES]:
        return Unreadable(where, f"message {odd[0]} has the role {messages[odd[0]]['role']!r}, which no API has")
    try:
        dialect = _dialect_of(messages)
        conversation = dialect.read(body | {"messages": messages, "input": messages})
        if reply := body.get("refused_reply"):
            conversation.events.append(_refused(reply, len(messages)))
    except (AttributeError, LookupError, TypeError) as error:
        return Unreadable(where, f"a message lacks a field, or has one of the wrong type ({error})")
    return Saved(body.get("id", where), str(body.get("model") or ""), conversation)


def _refused(reply: Json, at: int) -> Turn:
    """A capture's last turn."""
    steps = [Step(call_of(call["name"], call["arguments"], call["id"])) for call in reply["calls"]]
    return Turn(written(reply["text"]), steps, written(reply["reasoning"]), at, at + 1)


def _dialect_of(messages: list[Json]) -> Dialect:
    """A saved history does not name its route, but only one API writes calls in each way."""
    if any("role" not in message for message in messages):
        return dialects.BY_NAME["responses"]
    parts = (part for message in messages if isinstance(message.get("content"), list) for part in message["content"])
    blocks = any(isinstance(part, dict) and part.get("type") in ("tool_use", "thinking") for part in parts)
    return dialects.BY_NAME["messages" if blocks else "chat"]
