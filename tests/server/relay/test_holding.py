"""What cannot be refused streams live, and a hold is never silent. The upstream waits for what the client has seen."""

import asyncio

import httpx
import pytest

from proxy.cli.demo.wire import WIRES, Completion
from tests.support.agents import PATHS
from tests.support.raw import Raw, calling
from tests.support.rig import CAT, LS, until
from tests.support.shapes import SHAPES
from tests.support.streams import ENDINGS, before, events, post, request, streaming, stuck

BEATS = {
    "chat": b'"delta":{},"finish_reason":null',
    "responses": b'{"type":"response.in_progress"',
    "messages": b'{"type":"ping"}',
    "ollama": b'"content":""},"done":false',
}
STOPS = {"chat": b'"finish_reason": "', "messages": b"message_delta"}


def unfinished(api, frames):
    return before(frames, STOPS.get(api, ENDINGS[api]))


@pytest.mark.parametrize(
    ("repeats", "calls"), [(5, []), (0, [CAT]), (2, [CAT]), (5, [("read", {"path": "a"})])], ids=str
)
async def test_text_reasoning_and_safe_calls_arrive_event_by_event(start, api, repeats, calls):
    frames, seen = events(api, Completion("Let me look.", calls, reasoning="Hm, well.")), asyncio.Semaphore(0)

    async def script(peer):
        await peer.begin(WIRES[api].stream_type)
        for frame in frames:
            await peer.send(frame)
            await seen.acquire()
        await peer.end()

    rig = await start(model=Raw(script), heartbeat_seconds=600)
    async with calling(rig.url) as client:
        await post(client, api, request(api, repeats))
        for count in range(1, len(frames) + 1):
            await client.until(b"".join(frames[:count]).__eq__)
            seen.release()

    assert client.got == b"".join(frames)


async def test_a_held_call_gives_heartbeats_and_none_of_its_bytes(start, api):
    async def script(peer):
        await peer.begin(WIRES[api].stream_type)
        await peer.send(*unfinished(api, events(api, Completion("Look.", [CAT]))))
        while True:
            await peer.send(b"\n" if api == "ollama" else b":\n\n")
            await asyncio.sleep(0.005)

    rig = await start(model=Raw(script), heartbeat_seconds=0.01)
    async with calling(rig.url) as client:
        await post(client, api, request(api))
        await client.until(lambda got: got.count(BEATS[api]) >= 3)

    assert (b"Look." in client.got, b"bash" in client.got, b"yaml" in client.got) == (True, False, False)


async def test_when_the_upstream_stalls_in_a_held_call_the_clients_own_timeout_ends_it(start, http, api):
    frames = unfinished(api, events(api, Completion("Look.", [CAT])))
    rig = await start(model=Raw(streaming(api, frames, "stall")), heartbeat_seconds=0.01)

    with pytest.raises(httpx.ReadTimeout):
        await asyncio.wait_for(http.post(rig.url + PATHS[api], json=request(api), timeout=0.3), 30)
    await until(lambda: not rig.model.busy)


PLAIN = [key for key in SHAPES if key[1] in ("plain", "llama.cpp") or key == ("chat", "ollama")]


@pytest.mark.parametrize(("api", "name"), PLAIN, ids=map(" ".join, PLAIN))
async def test_the_sdks_take_heartbeats_wherever_they_fall(start, api, name):
    def slowly(frames):
        async def script(peer):
            await peer.begin(WIRES[api].stream_type)
            for frame in frames:
                await peer.send(frame)
                await asyncio.sleep(0.004)
            await peer.end()

        return script

    scripts = [slowly(SHAPES[api, name](calls)) for calls in ([LS], [CAT], [CAT], [LS])]
    rig = await start(model=Raw(*scripts[:2]), heartbeat_seconds=0.001)
    assert (await stuck(rig, api).ask()).calls == [LS]
    assert (await stuck(rig, api).ask()).refused
    rig = await start(model=Raw(*scripts[2:]), heartbeat_seconds=0.001, policy={"mode": "recover"})
    assert (await stuck(rig, api).ask()).calls == [LS]


@pytest.mark.parametrize("on_stop", ["text", "error"])
async def test_heartbeats_go_on_while_a_second_ask_is_queued(start, api, on_stop):
    model = Raw(streaming(api, events(api, Completion(calls=[CAT]))), lambda peer: peer.stall())
    rig = await start(model=model, heartbeat_seconds=0.01, policy={"mode": "recover", "on_stop": on_stop})
    async with calling(rig.url) as client:
        await post(client, api, request(api))
        await until(lambda: len(model.received) == 2)
        await client.until(lambda got: got.count(BEATS[api]) >= 5)

    assert b"yaml" not in client.got
