"""How real servers have streamed calls. Each shape takes calls, as (name, arguments), and gives a reply's events."""

import itertools
import json

from proxy.cli.demo.wire import Completion
from tests.support.streams import events


def _data(value):
    return b"data: " + json.dumps(value, ensure_ascii=False).encode() + b"\n\n"


def _typed(kind, /, **fields):
    return f"event: {kind}\n".encode() + _data({"type": kind, **fields})


_IDS = itertools.count()
HEAD = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "mock"}
USAGE = {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13}
DONE = b"data: [DONE]\n\n"
TAIL = [_data(HEAD | {"choices": [], "usage": USAGE}), DONE]


def chunk(finish=None, *, choice=0, beside=None, **delta):
    return _data(HEAD | {"choices": [{"index": choice, "delta": delta, "finish_reason": finish}]} | (beside or {}))


def _thirds(arguments):
    text = json.dumps(arguments)
    return [text[: len(text) // 3], text[len(text) // 3 : -2], text[-2:]]


def _opening(index, name, **function):
    return {"index": index, "id": f"id{index}", "type": "function", "function": {"name": name, **function}}


def _whole(calls, written=json.dumps):
    return [_opening(index, name, arguments=written(arguments)) for index, (name, arguments) in enumerate(calls)]


def _fragments(calls, function=None, **fields):
    """A list of deltas for each call."""
    return [
        [_opening(index, name)]
        + [{"index": index, **fields, "function": {**(function or {}), "arguments": t}} for t in _thirds(arguments)]
        for index, (name, arguments) in enumerate(calls)
    ]


def _flat(lists):
    return [item for items in lists for item in items]


def _without(delta, *keys):
    return {key: value for key, value in delta.items() if key not in keys}


def _chat(deltas, finish="tool_calls"):
    return [chunk(role="assistant", content=None), *(chunk(tool_calls=[d]) for d in deltas), chunk(finish), *TAIL]


def llama_cpp(calls):
    frames = _chat(_flat(_fragments(calls)))
    frames[-2] = _data(HEAD | {"choices": [], "usage": USAGE, "timings": {"predicted_n": 4}})
    return [*frames[:3], b":\n\n", *frames[3:]]


def vllm(calls):
    """Usage in every chunk, text beside a call, and the last fragment in the finish chunk."""
    first, *deltas, last = _flat(_fragments(calls))
    usage = {"usage": USAGE}
    opening = [chunk(role="assistant", content="", beside=usage), chunk(reasoning="Hm.", beside=usage)]
    middle = [chunk(tool_calls=[delta], beside=usage) for delta in deltas]
    ending = chunk("tool_calls", tool_calls=[last], beside=usage)
    return [*opening, chunk(content="Look.", tool_calls=[first]), b": keep-alive\n\n", *middle, ending, *TAIL]


def sglang(calls):
    frames = _chat(_flat(_fragments(calls, {"name": None}, id=None)))
    return [*frames[:-2], _data(HEAD | {"choices": []}), *TAIL]


def ollama(calls):
    return [chunk(role="assistant", content="", tool_calls=_whole(calls)), chunk("tool_calls", content=""), *TAIL]


def name_last(calls):
    def deltas(index, name, arguments):
        first, *rest = _thirds(arguments)
        yield {"index": index, "id": f"id{index}", "type": "function", "function": {"arguments": first}}
        yield {"index": index, "function": {"name": name, "arguments": "".join(rest)}}

    return _chat(_flat(deltas(index, *call) for index, call in enumerate(calls)))


def legacy(calls):
    ((name, arguments),) = calls
    deltas = [{"name": name}, *({"arguments": text} for text in _thirds(arguments))]
    return [chunk(role="assistant"), *(chunk(function_call=d) for d in deltas), chunk("function_call"), *TAIL]


def custom(calls):
    deltas = [_without(d, "function") | {"type": "custom"} for d in _whole(calls)]
    return _chat([d | {"custom": {"name": n, "input": json.dumps(a)}} for d, (n, a) in zip(deltas, calls, strict=True)])


def llama_cpp_responses(calls, *, indexed=True):
    """No sequence numbers, and every item stays open until the end. Older builds give no index, nor a call's id."""
    opening = {"id": "resp_1", "object": "response", "status": "in_progress"}
    part = {"type": "output_text", "text": "Look.", "annotations": []}
    items = [
        {"type": "message", "id": f"msg_{next(_IDS)}", "role": "assistant", "status": "completed", "content": [part]}
    ]
    for n, (name, arguments) in enumerate(calls):
        call = {"type": "function_call", "call_id": f"fc_{n}", "name": name, "arguments": json.dumps(arguments)}
        items.append(call | {"status": "completed"} | ({"id": f"fc_{n}"} if indexed else {}))
    at = [{"output_index": n} if indexed else {} for n in range(len(items))]
    text = at[0] | {"item_id": items[0]["id"], "content_index": 0}
    frames = [
        _typed("response.created", response=opening),
        _typed("response.in_progress", response=opening),
        _typed("response.output_item.added", **at[0], item=items[0] | {"content": [], "status": "in_progress"}),
        _typed("response.content_part.added", **text, part=part | {"text": ""}),
        _typed("response.output_text.delta", **text, delta="Look."),
    ]
    for where, item, (_, arguments) in zip(at[1:], items[1:], calls, strict=True):
        empty = item | {"arguments": "", "status": "in_progress"}
        frames.append(_typed("response.output_item.added", **where, item=empty))
        for delta in _thirds(arguments):
            frames.append(
                _typed("response.function_call_arguments.delta", **where, item_id=item["call_id"], delta=delta)
            )
    frames.append(_typed("response.output_text.done", **text, text="Look."))
    frames += [_typed("response.output_item.done", **where, item=item) for where, item in zip(at, items, strict=True)]
    usage = {"input_tokens": 9, "output_tokens": 4, "total_tokens": 13}
    return [
        *frames,
        _typed("response.completed", response=opening | {"status": "completed", "output": items, "usage": usage}),
    ]


def llama_cpp_messages(calls):
    """Every block stays open until the end, a call starts with no input, and the signature comes last."""
    usage = {"input_tokens": 9, "output_tokens": 0}
    message = {"id": "m", "type": "message", "role": "assistant", "content": [], "model": "mock", "usage": usage}
    frames = [_typed("message_start", message=message)]
    for index, (kind, text) in enumerate([("thinking", "Hm."), ("text", "Look.")]):
        frames.append(_typed("content_block_start", index=index, content_block={"type": kind, kind: ""}))
        frames.append(_typed("content_block_delta", index=index, delta={"type": f"{kind}_delta", kind: text}))
    for index, (name, arguments) in enumerate(calls, 2):
        block = {"type": "tool_use", "id": f"id{index}", "name": name}
        frames.append(_typed("content_block_start", index=index, content_block=block))
        for text in _thirds(arguments):
            delta = {"type": "input_json_delta", "partial_json": text}
            frames.append(_typed("content_block_delta", index=index, delta=delta))
    frames.append(_typed("content_block_delta", index=0, delta={"type": "signature_delta", "signature": ""}))
    frames += [_typed("content_block_stop", index=index) for index in range(len(calls) + 2)]
    ending = _typed("message_delta", delta={"stop_reason": "tool_use"}, usage={"output_tokens": 4})
    return [*frames, ending, _typed("message_stop")]


def _plain(api):
    """A line separator is legal inside a JSON string. Ollama escapes it."""
    written = b"\\u2028" if api == "ollama" else "\u2028".encode()
    return lambda calls: [
        f.replace(b"~", written) for f in events(api, Completion("Look~here.", calls, reasoning="Hm."))
    ]


def _arguments_when_done(calls):
    return [frame for frame in _plain("responses")(calls) if b"arguments.delta" not in frame]


def _finish_with_each(calls):
    return [chunk(role="assistant"), *(chunk("tool_calls", tool_calls=[d]) for d in _whole(calls)), *TAIL]


# By API and name.
SHAPES = {
    **{(api, "plain"): _plain(api) for api in ("chat", "responses", "messages", "ollama")},
    ("chat", "llama.cpp"): llama_cpp,
    ("chat", "vllm"): vllm,
    ("chat", "sglang"): sglang,
    ("chat", "ollama"): ollama,
    ("chat", "no index"): lambda calls: _chat(_without(d, "index") for d in _flat(_fragments(calls))),
    ("chat", "no index or id"): lambda calls: _chat(_without(d, "index", "id") for d in _flat(_fragments(calls))),
    ("chat", "index 0 for all"): lambda calls: _chat(d | {"index": 0} for d in _whole(calls)),
    ("chat", "one id for all"): lambda calls: _chat(d | {"id": "functions.tool:0"} for d in _whole(calls)),
    ("chat", "name last"): name_last,
    ("chat", "interleaved"): lambda calls: _chat(_flat(zip(*_fragments(calls), strict=True))),
    ("chat", "object arguments"): lambda calls: _chat(_whole(calls, dict)),
    ("chat", "finish stop"): lambda calls: _chat(_whole(calls), "stop"),
    ("chat", "finish with each call"): _finish_with_each,
    ("chat", "no finish"): lambda calls: _chat(_whole(calls), None),
    ("chat", "no finish or end"): lambda calls: _chat(_whole(calls), None)[:-1],
    ("chat", "custom"): custom,
    ("chat", "crlf"): lambda calls: [frame.replace(b"\n", b"\r\n") for frame in llama_cpp(calls)],
    ("chat", "cr"): lambda calls: [frame.replace(b"\n", b"\r") for frame in llama_cpp(calls)],
    ("chat", "no space"): lambda calls: [frame.replace(b"data: ", b"data:") for frame in llama_cpp(calls)],
    ("responses", "llama.cpp"): llama_cpp_responses,
    ("responses", "older llama.cpp"): lambda calls: llama_cpp_responses(calls, indexed=False),
    ("responses", "arguments when done"): _arguments_when_done,
    ("messages", "llama.cpp"): llama_cpp_messages,
}
