"""Past a limit a request gets a 413, and a reply passes unjudged or ends in an error."""

import json
import subprocess
import sys

import pytest

from proxy.cli.demo.wire import WIRES, Completion
from tests.support.agents import PATHS
from tests.support.raw import Raw, calling
from tests.support.rig import CAT, until
from tests.support.streams import ENDINGS, before, events, fetch, request, streaming

LONG = ("bash", {"command": " ".join(f"w{n * 7919:x}" for n in range(400))})


@pytest.mark.parametrize("chunked", [False, True])
async def test_a_body_past_its_limit_gets_a_413_before_it_has_arrived(start, api, chunked):
    rig = await start(model=Raw(), limits={"request_mb": 0.01})
    async with calling(rig.url) as client:
        framing = b"transfer-encoding: chunked\r\n" if chunked else b"content-length: 999999999999\r\n"
        await client.ask(PATHS[api].encode(), (b"4000\r\n" + b" " * 0x4000) * chunked, headers=framing, length=False)
        status, _, body = await client.answer()

    assert (status, b"limits.request_mb" in body, rig.model.connections) == (413, True, 0)


async def test_a_client_that_sends_it_all_first_still_reads_the_413(start, http):
    rig = await start(model=Raw(), limits={"request_mb": 1})

    assert (await http.post(rig.url + PATHS["chat"], content=b" " * 10_000_000)).status_code == 413


async def test_an_event_past_its_limit_passes_before_it_ends(start, api):
    sent = b"".join(before(events(api, Completion("One two.")), b"two")) + b"data: " + b"x" * 100_000
    rig = await start(model=Raw(streaming(api, [sent], "stall")), limits={"event_mb": 0.01})
    async with calling(rig.url) as client:
        await client.ask(PATHS[api].encode(), json.dumps(request(api)).encode())
        await client.until(sent.__eq__)

    assert rig.count("fail_opens", cause="size") == 1


async def test_a_hold_past_its_limit_is_let_go(start, http, api, stream):
    reply = Completion(calls=[LONG])
    frames = events(api, reply) if stream else [json.dumps(WIRES[api].whole(reply, "mock")).encode()]
    script = streaming(api, frames) if stream else lambda peer: peer.answer(frames[0])
    rig = await start(model=Raw(script), limits={"held_mb": 0.002})

    assert await fetch(http, rig, api, request(api, stream=stream)) == (200, b"".join(frames), False)
    assert rig.count("fail_opens", cause="size") == 1


async def test_after_a_drop_nothing_passes_unread(start, http, api):
    frames = before(events(api, Completion(calls=[CAT, ("read", {"path": "README"}), ("last", {})])), b"last")
    rig = await start(model=Raw(streaming(api, [*frames, b"x" * 100_000], "stall")), limits={"event_mb": 0.01})
    _, got, broke = await fetch(http, rig, api, request(api))

    assert (broke, b"limits.event_mb" in got, b"xxx" in got, ENDINGS[api] in got) == (True, True, False, False)


async def test_past_the_limit_on_conversations_the_oldest_is_forgotten(start):
    rig = await start(lambda asked: Completion("Hi."), limits={"conversations": 2})
    for task in ("one", "two", "three"):
        assert (await rig.agent(prompt=task).ask()).text == "Hi."

    await until(lambda: rig.count("forgotten", limit="conversations") == 1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_huge_and_awkward_input_stays_within_memory_and_processor_time(pytestconfig):
    """The caps are on what the process uses, so a busy machine does not change the outcome."""
    command = [sys.executable, "-m", "tests.server.faults.extremes"]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stdout + done.stderr
