"""Input that would take quadratic time or unbounded memory, at the default limits, in a process with caps on both."""

import itertools
import json
import resource
import time

from proxy import dialects
from proxy.config.settings import MB
from tests.support.gates import gate_for
from tests.support.rig import CAT
from tests.support.shapes import chunk
from tests.support.streams import request, turn

MANY = 30_000
MOST_MEMORY = 600 * MB
MOST_SECONDS = 60  # several times what all of this takes


def _call(index, arguments, name=None):
    return chunk(tool_calls=[{"index": index, "function": {"name": name, "arguments": arguments}}])


def _streams():
    """Each as its chunks, whether it runs into a limit, and a policy."""
    opening, repeat = _call(0, '{"command": "', "bash"), itertools.repeat
    quiet = {"runaway": False}
    yield "an endless event", repeat(b"x" * 16384, 50_000), True, {}
    yield "a long event in small reads", repeat(b"data: x\r\n" * 3, MANY), False, {}
    yield "blank lines", repeat(b"\n" * 16384, 10), False, {}
    yield "an endless hold", itertools.chain([opening], repeat(_call(0, "x" * 400), 400_000)), True, quiet
    yield "endless text", repeat(chunk(content="x" * 16000), 50_000), True, quiet
    yield "comments behind a held call", [opening, *repeat(b":\n\n", MANY)], False, {}
    yield "a call amid text", [opening, *repeat(_call(0, "x" * 400 + "}") + chunk(content="x"), MANY)], False, quiet
    yield "an endless name", [_call(0, "", "ab"[n % 2] * 200) for n in range(MANY)], False, {}
    yield "finish reasons", repeat(chunk("stop", content="x" * 400), MANY), False, quiet
    distinct = (_call(n, json.dumps({"path": f"{n * 7919:x}"}), "read") for n in range(MANY // 10))
    yield "many calls", distinct, False, {"max_calls": None}
    yield (
        "many broken calls",
        (_call(n, f"{{{n * 7919:x}", "bash") for n in range(MANY // 10)),
        False,
        {"max_calls": None},
    )
    yield "many choices", (chunk("stop", choice=n, content="x") for n in range(MANY)), True, {}


def _histories():
    for api in dialects.BY_NAME:
        messages = turn(api, [(CAT, "x")] * MANY)
        if api == "messages":
            messages[1]["content"].reverse()
        else:
            messages[-MANY:] = messages[: -MANY - 1 : -1]
        yield f"{api}: results in reverse", api, messages
    words = "x" * 400
    yield "system messages", "chat", [{"role": "system", "content": words}] * MANY
    yield (
        "items of one turn",
        "responses",
        [{"role": "assistant", "content": words}, {"type": "reasoning", "summary": [words]}] * MANY,
    )
    yield (
        "thinking blocks",
        "messages",
        [{"role": "assistant", "content": [{"type": "thinking", "thinking": words}] * MANY}],
    )


def main():
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_MEMORY, MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    for name, chunks, too_large, policy in _streams():
        troubles = []
        gate = gate_for("chat", request("chat"), troubles, **policy)
        for piece in itertools.takewhile(lambda _, gate=gate: gate.reading, chunks):
            gate.feed(piece)
        gate.end()
        _done(name)
        assert ("size" in troubles, "rule" in troubles) == (too_large, False), troubles
    for name, api, messages in _histories():
        dialects.BY_NAME[api].read({"messages": messages, "input": messages})
        _done(name)


def _done(name):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(f"{time.process_time():6.1f} s {peak:4} MB  {name}", flush=True)


if __name__ == "__main__":
    main()
