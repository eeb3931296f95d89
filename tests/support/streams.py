"""Requests and replies as bytes, in each API."""

import json

import httpx

from proxy.cli.demo.wire import WIRES
from tests.support.agents import PATHS
from tests.support.rig import CAT

PROMPT = {"role": "user", "content": "Find the database settings."}
ERRORS = {
    "chat": b'data: {"error":{"code":500,"message":"out of memory","type":"server_error"}}\n\n',
    "responses": b'data: {"error":{"code":500,"message":"out of memory","type":"server_error"}}\n\n',
    "messages": b'event: error\ndata: {"code":500,"message":"out of memory","type":"server_error"}\n\n',
    "ollama": b'{"error":"out of memory"}\n',
}
# Each is in a stream only if it ends as a finished reply.
ENDINGS = {"chat": b"[DONE]", "responses": b"response.completed", "messages": b"message_stop", "ollama": b"done_reason"}


def turn(api, steps, first=0):
    """The messages for one reply's calls and their results. A step is a call and its result."""
    steps = [(f"call{n}", name, arguments, result) for n, ((name, arguments), result) in enumerate(steps, first)]
    if api == "responses":
        calls = [{"type": "function_call", "call_id": i, "name": n, "arguments": json.dumps(a)} for i, n, a, _ in steps]
        return calls + [{"type": "function_call_output", "call_id": i, "output": r} for i, _, _, r in steps]
    if api == "messages":
        calls = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a, _ in steps]
        results = [{"type": "tool_result", "tool_use_id": i, "content": r} for i, _, _, r in steps]
        return [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    written = json.dumps if api == "chat" else dict
    calls = [{"id": i, "type": "function", "function": {"name": n, "arguments": written(a)}} for i, n, a, _ in steps]
    results = [{"role": "tool", "tool_call_id": i, "content": r} for i, _, _, r in steps]
    return [{"role": "assistant", "content": "", "tool_calls": calls}, *results]


def history(api, repeats=5, call=CAT):
    """After five, the call is refused."""
    return [PROMPT, *(message for n in range(repeats) for message in turn(api, [(call, "no such file")], n))]


def request(api, repeats=5, **fields):
    key = "input" if api == "responses" else "messages"
    return {"model": "mock", key: history(api, repeats), "stream": True} | fields


def stuck(rig, api, stream=True, repeats=5):
    """An agent whose next `CAT` is refused."""
    agent = rig.agent(api, stream, prompt=None)
    agent.history = history(api, repeats)
    return agent


def events(api, reply):
    return list(WIRES[api].stream(reply, "mock"))


def before(frames, mark):
    """The frames before the first that has `mark`."""
    return frames[: next(n for n, frame in enumerate(frames) if mark in frame)]


def streaming(api, frames, then="end"):
    """A script for `Raw`. `then` is "end", "stall", "reset" or "close"."""

    async def script(peer):
        await peer.begin(WIRES[api].stream_type)
        await peer.send(*frames)
        if then == "reset":
            peer.reset()
        elif then != "close":
            await getattr(peer, then)()

    return script


async def post(client, api, body):
    """With a `Calling`."""
    await client.ask(PATHS[api].encode(), body if isinstance(body, bytes) else json.dumps(body).encode())


async def fetch(http, rig, api, body):
    """The status, the bytes, and whether the connection broke off."""
    got = []
    async with http.stream("POST", rig.url + PATHS[api], json=body) as response:
        try:
            async for chunk in response.aiter_raw():
                got.append(chunk)
        except httpx.TransportError as error:
            assert not isinstance(error, httpx.TimeoutException)
            return response.status_code, b"".join(got), True
    return response.status_code, b"".join(got), False
