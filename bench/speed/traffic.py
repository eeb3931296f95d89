"""Requests and replies made of real text: the source of Python's own library."""

import base64
import hashlib
import itertools
import random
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


def long_text(size: int) -> str:
    return (_source() * (size // len(_source()) + 1))[:size]


def _call(task: str, step: int, name: str = "read", **arguments: object) -> dict:
    id = "call_" + hashlib.sha1(f"{task} {step}".encode()).hexdigest()[:24]
    arguments = arguments or {"path": f"src/part{step // 7}.py", "offset": step % 7 * 80}
    return {"id": id, "type": "function", "function": {"name": name, "arguments": orjson.dumps(arguments).decode()}}


def _text(step: int, size: int = _RESULT) -> str:
    at = step * size % (len(_source()) - size)
    return _source()[at : at + size]


def _result(task: str, step: int, size: int = _RESULT) -> str:
    """It names its task, or the proxy would know it from another conversation and not read it again."""
    return f"# {task}\n{_text(step, size)}"


def _turn(steps: list[tuple[dict, object]], **fields: str) -> list[dict]:
    said = {"role": "assistant", "content": None, "tool_calls": [call for call, _ in steps]} | fields
    return [said, *({"role": "tool", "tool_call_id": call["id"], "content": result} for call, result in steps)]


def _plain(task: str, turn: int) -> list[dict]:
    return _turn([(_call(task, turn), _result(task, turn))])


def _notes(task: str, turn: int) -> list[dict]:
    """By turns an edit, and a test that fails as before with a user's note in new words after it."""
    if turn % 2 == 0:
        edit = _call(task, turn, "edit", path=f"src/part{turn // 8}.py", new=_result(task, turn, 1400))
        return _turn([(edit, "Edited.")])
    note = {"role": "user", "content": "Note:" + "".join(tokens()[turn * 6 % 19_000 :][:12])}
    return [*_turn([(_call(task, turn, "bash", command="pytest"), f"{_result(task, 0, 1000)}\n1 failed")]), note]


def _parallel(task: str, turn: int) -> list[dict]:
    return _turn([(_call(task, step), _result(task, step)) for step in range(24 * turn, 24 * turn + 24)])


def _images(task: str, turn: int) -> list[dict]:
    url = "data:image/png;base64," + base64.b64encode(random.Random(f"{task} {turn}").randbytes(150_000)).decode()
    return _turn([(_call(task, turn), [{"type": "image_url", "image_url": {"url": url}}])])


def _reasoning(task: str, turn: int) -> list[dict]:
    thoughts = "".join(tokens()[turn * 700 % 18_000 :][:2000])
    return _turn([(_call(task, turn), _result(task, turn, 600))], reasoning_content=thoughts)


def _cjk(task: str, turn: int) -> list[dict]:
    pick = random.Random(f"{task} {turn}")
    lines = ("".join(chr(0x4E00 + pick.randrange(2500)) for _ in range(40)) for _ in range(25))
    return _turn([(_call(task, turn), "\u3002\n".join(lines))])


def _json(task: str, turn: int) -> list[dict]:
    """The run's first result is one JSON object of 600 KB."""
    if turn:
        return _plain(task, turn)
    rows = [{"id": row, "text": _text(row, 80)} for row in range(5500)]
    return _turn([(_call(task, turn), orjson.dumps({"task": task, "rows": rows}).decode())])


def _tiny(task: str, turn: int) -> list[dict]:
    return _turn([(_call(task, turn, n=turn), str(turn))])


# Each makes one turn's messages, and has a usual size.
SHAPES = {
    "plain": (_plain, 650_000),
    "notes": (_notes, 650_000),
    "parallel": (_parallel, 650_000),
    "json": (_json, 650_000),
    "reasoning": (_reasoning, 650_000),
    "cjk": (_cjk, 650_000),
    "images": (_images, 2_000_000),
    "tiny": (_tiny, 0),
}


def _body(task: str, turns: list[list[dict]], *, stream: bool = True) -> bytes:
    opening = [{"role": "system", "content": _source()[:1600]}, {"role": "user", "content": f"Review {task}."}]
    messages = [*opening, *itertools.chain.from_iterable(turns)]
    return orjson.dumps({"model": "mock", "stream": stream, "tools": _TOOLS, "messages": messages})


def history(task: str, steps: int, *, looping: int = 0, stream: bool = True) -> bytes:
    """A healthy run of `steps` reads of 3 KB each, then `looping` repeats of the call that the mock makes."""
    loop = [_turn([(_call(task, steps + n, path="NOTES.md"), _text(steps))]) for n in range(looping)]
    return _body(task, [_plain(task, step) for step in range(steps)] + loop, stream=stream)


def growing(task: str, size: int, count: int, shape: str = "plain") -> list[tuple[bytes, bytes]]:
    """A conversation that is about `size` bytes long halfway: each request, and the calls that the model answers."""
    make, turns = SHAPES[shape][0], []
    while size > 0:
        turns.append(make(task, len(turns)))
        size -= len(orjson.dumps(turns[-1]))
    first = max(1, len(turns) - count // 2)
    turns += [make(task, turn) for turn in range(len(turns), first + count)]
    ends = range(first, first + count)
    return [(_body(task, turns[:end]), orjson.dumps(turns[end][0]["tool_calls"])) for end in ends]
