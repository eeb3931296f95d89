"""The client leaves, dawdles, or sends what cannot be read. The `start` fixture checks that nothing is left behind."""

import asyncio
import gc
import gzip
import json

import pytest

from proxy.cli.demo.wire import Completion
from proxy.server.recorder import Recorder
from tests.support.agents import PATHS
from tests.support.raw import Raw, calling
from tests.support.rig import CAT, until
from tests.support.streams import PROMPT, before, events, fetch, history, post, request, streaming


def stall(peer):
    return peer.stall()


def stages(api):
    """The upstream's scripts, and what the client waits for before it leaves."""
    call = events(api, Completion("Look.", [CAT]))
    held = call[:-1] if api == "ollama" else before(call, b"db.yaml")
    return {
        "before headers": ([stall], b""),
        "mid-stream": ([streaming(api, before(call, b"bash"), "stall")], b"Look."),
        "during a hold": ([streaming(api, held, "stall")], b"Look."),
        "during a second ask": ([streaming(api, call), stall], b"Look."),
    }


@pytest.mark.parametrize("stage", stages("chat"))
async def test_when_the_client_leaves_the_upstream_is_hung_up_on(start, api, stage):
    scripts, seen = stages(api)[stage]
    rig = await start(model=Raw(*scripts), policy={"mode": "recover"}, heartbeat_seconds=0.01)
    async with calling(rig.url) as client:
        await post(client, api, request(api))
        await until(lambda: len(rig.model.received) == len(scripts))
        await client.until(lambda got: seen in got)

    await until(lambda: not rig.model.busy)
    assert rig.count("upstream_errors", kind="broken") == rig.count("upstream_errors", kind="unreachable") == 0


@pytest.mark.parametrize("path", [b"/v1/chat/completions", b"/v1/embeddings"])
@pytest.mark.parametrize("begun", [False, True])
async def test_so_it_is_while_a_whole_answer_is_awaited(start, path, begun):
    async def script(peer):
        await peer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{" * begun)
        await peer.stall()

    rig = await start(model=Raw(script))
    async with calling(rig.url) as client:
        await client.ask(path, json.dumps(request("chat", stream=False)).encode())
        await until(lambda: rig.model.received)

    await until(lambda: not rig.model.busy)


@pytest.mark.parametrize("framing", [b"content-length: 99\r\n", b"transfer-encoding: chunked\r\n"])
async def test_half_an_upload_never_looks_whole_nor_like_the_upstreams_fault(start, caplog, framing):
    rig = await start(model=Raw())
    for path, api in ((b"/v1/chat/completions", "chat"), (b"/v1/files", "other")):
        async with calling(rig.url) as client:
            await client.ask(path, b"2\r\n{}\r\n", headers=framing, length=False)
            await until(lambda api=api: rig.count("requests", api=api) and (api == "chat" or rig.model.busy))

    await until(lambda: not rig.model.busy)
    assert (rig.model.received, rig.count("upstream_errors", kind="unreachable")) == ([], 0)
    assert "no answer" not in caplog.text


async def test_an_upstream_that_reads_nothing_is_hung_up_on_too(start):
    class Deaf(Raw):
        async def _handle(self, reader, writer):
            self.writer = writer
            await reader.read(1)
            self.connections += 1

    rig = await start(model=Deaf())
    async with calling(rig.url) as client:
        await post(client, "chat", request("chat", padding="x" * 20_000_000))
        await until(lambda: rig.model.connections, 30)

    await until(lambda: not rig.app.services.memory.in_flight)


@pytest.mark.parametrize("mode", ["refuse", "off"])
async def test_a_slow_client_slows_the_upstream(start, mode):
    first, frame, *ending = events("chat", Completion("x"))
    frame, sent = frame.replace(b'"id"', b'"padding": "%s", "id"' % (b"x" * 200_000)), []

    async def script(peer):
        await peer.begin()
        await peer.send(first)
        for _ in range(150):
            await peer.send(frame)
            sent.append(frame)
        await peer.send(*ending)
        await peer.end()

    rig = await start(model=Raw(script), policy={"mode": mode})
    async with calling(rig.url) as client:
        await post(client, "chat", request("chat", 0))
        await until(lambda: sent)
        count = 0
        while count < (count := len(sent)):  # noqa: ASYNC110
            await asyncio.sleep(0.2)
        assert count < 150  # the kernel's buffers take the rest
        assert (await client.answer())[2] == b"".join([first, frame * 150, *ending])


def unreadable(api):
    key = "input" if api == "responses" else "messages"

    def ending_in(message):
        return json.dumps(request(api, **{key: [*history(api), message]})).encode()

    return {
        "null message": ending_in(None),
        "null part": ending_in(PROMPT | {"content": [None]}),
        "missing field": ending_in({"role": "user"} if api == "responses" else {"content": "Hi"}),
        "deep nesting": ending_in(PROMPT).replace(b'"mock"', b"[" * 100_000 + b"]" * 100_000),
        "compressed": gzip.compress(ending_in(PROMPT)),
        "no object": b"[]",
        "nothing": b"",
    }


async def test_a_history_that_cannot_be_read_passes_and_is_counted(start, http, api):
    frames = events(api, Completion(calls=[CAT]))
    rig = await start(model=Raw(streaming(api, frames)))
    for count, (what, body) in enumerate(unreadable(api).items(), 1):
        response = await http.post(rig.url + PATHS[api], content=body)
        assert (rig.model.received[-1].body, response.content) == (body, b"".join(frames)), what
        assert rig.count("fail_opens", cause="history") == count, what


ODDITIES = {
    "half an emoji": lambda raw: raw.replace(b"no such file", rb"no such file \ud83d"),
    "its other half": lambda raw: raw.replace(b"settings.", rb"\uDE00 \ud83d\ude00 \\ud83d"),
    "nan": lambda raw: raw.replace(b'"mock"', b'"mock", "x": [NaN, -Infinity, 1%s]' % (b"0" * 30)),
    "not utf-8": lambda raw: raw.replace(b"no such file", b"no such \xff"),
    "deep arguments": lambda raw: raw.replace(b'db.yaml"}', b'db.yaml", "x": %s}' % (b"[" * 300 + b"]" * 300), 1),
}


@pytest.mark.parametrize("what", ODDITIES)
async def test_one_odd_character_does_not_switch_the_guard_off(start, http, api, what):
    rig = await start(model=Raw(streaming(api, events(api, Completion(calls=[CAT])))))
    body = ODDITIES[what](json.dumps(request(api, 6)).encode())
    response = await http.post(rig.url + PATHS[api], content=body)

    assert (rig.model.received[0].body, "[loopbreak] Stopped" in response.text) == (body, True)
    assert [incident["rule"] for incident in rig.incidents] == ["repeat"]


async def test_a_history_with_images_passes_unchanged_and_is_still_guarded(start, http, api):
    data = "iVBORw0KGgo" * 200_000
    shown = {
        "chat": {"content": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}]},
        "responses": {"content": [{"type": "input_image", "image_url": f"data:image/png;base64,{data}"}]},
        "messages": {"content": [{"type": "image", "source": {"type": "base64", "data": data}}]},
        "ollama": {"images": [data]},
    }
    body = request(api)
    body["input" if api == "responses" else "messages"][0] = PROMPT | shown[api]
    rig = await start(model=Raw(streaming(api, events(api, Completion(calls=[CAT])))))
    response = await http.post(rig.url + PATHS[api], content=json.dumps(body))

    assert (rig.model.received[0].body, "[loopbreak] Stopped" in response.text) == (json.dumps(body).encode(), True)


@pytest.mark.parametrize("mode", ["refuse", "recover", "observe"])
async def test_a_history_is_freed_without_waiting_for_the_cycle_collector(start, http, mode):
    rig = await start(model=Raw(streaming("chat", events("chat", Completion("Look.", [CAT])))), policy={"mode": mode})
    gc.disable()
    try:
        for repeats in (0, 5):
            assert (await fetch(http, rig, "chat", request("chat", repeats)))[0] == 200
        await until(lambda: not [kept for kept in gc.get_objects() if type(kept) is Recorder])
    finally:
        gc.enable()
