"""Requests and replies made of real text: the source of Python's own library."""

import hashlib
import sysconfig
from functools import cache
from pathlib import Path

import orjson

_RESULT = 3000
_TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]


@cache
def _source() -> str:
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(path.read_text(errors="replace") for path in paths)


@cache
def tokens() -> list[str]:
    """Prose, a word an event."""
    from pydoc_data.topics import topics

    return [f" {word}" for word in " ".join(topics.values()).split()[:20_000]]


def _call(task: str, step: int) -> dict:
    id = "call_" + hashlib.sha1(f"{task} {step}".encode()).hexdigest()[:24]
    arguments = orjson.dumps({"path": f"src/part{step // 7}.py", "offset": step % 7 * 80}).decode()
    return {"id": id, "type": "function", "function": {"name": "read", "arguments": arguments}}


def history(task: str, steps: int, *, looping: int = 0, stream: bool = True) -> bytes:
    """A healthy run of `steps` reads of 3 KB each, then `looping` repeats of the call that the mock makes."""
    source = _source()
    messages = [{"role": "system", "content": source[:1600]}, {"role": "user", "content": f"Review {task}."}]
    for step in range(steps + looping):
        call, at = _call(task, step), min(step, steps) * _RESULT % (len(source) - _RESULT)
        if step >= steps:
            call["function"]["arguments"] = '{"path": "NOTES.md"}'
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": source[at : at + _RESULT]})
    return orjson.dumps({"model": "mock", "stream": stream, "tools": _TOOLS, "messages": messages})


def growing(task: str, size: int, count: int) -> list[bytes]:
    """One conversation, a step longer with each request, that is about `size` bytes long halfway."""
    middle = size * 100 // len(history(task, 100))
    return [history(task, steps) for steps in range(middle - count // 2, middle + count - count // 2)]
