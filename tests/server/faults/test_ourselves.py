"""A bug of ours, a full disk or a shutdown."""

import asyncio
import contextlib
import itertools
import os
import re
import signal
import socket
import sys
from pathlib import Path

import h11
import pytest

from proxy import detect
from proxy.breaker import wording
from proxy.cli.demo.wire import Completion
from proxy.detect.runaway import Watcher
from tests.support.raw import Raw, calling
from tests.support.rig import CAT, LS, until
from tests.support.streams import ENDINGS, ERRORS, before, events, fetch, history, post, request, streaming, stuck


def broken(*arguments, **options):
    raise ValueError("the request said SECRET")


@pytest.mark.parametrize(
    "where",
    [(detect, "assess"), (detect.Assessment, "may_refuse"), (detect.Assessment, "judge"), (Watcher, "feed")],
    ids=lambda where: where[1],
)
async def test_when_a_rule_raises_the_reply_passes_and_is_counted(start, http, api, monkeypatch, caplog, where):
    frames = events(api, Completion("Look.", [CAT]))
    rig = await start(model=Raw(streaming(api, frames)))
    monkeypatch.setattr(*where, broken)

    assert await fetch(http, rig, api, request(api)) == (200, b"".join(frames), False)
    assert rig.count("fail_opens", cause="rule") == 1
    assert ("ValueError" in caplog.text, "SECRET" in caplog.text) == (True, False)


@pytest.mark.parametrize("fails", [False, True])
async def test_a_rule_that_raises_after_a_drop_lets_the_rest_pass(start, http, api, monkeypatch, fails):
    frames = events(api, Completion(calls=[CAT, LS, ("read", {"path": "README"})]))
    rig = await start(model=Raw(streaming(api, [*before(frames, b"READ"), ERRORS[api]] if fails else frames)))
    judge, calls = detect.Assessment.judge, itertools.count()
    monkeypatch.setattr(detect.Assessment, "judge", lambda *given: broken() if next(calls) else judge(*given))
    _, got, _ = await fetch(http, rig, api, request(api))

    assert (b"[loopbreak] Dropped" in got, ENDINGS[api] in got, ERRORS[api] in got) == (not fails, not fails, fails)


async def test_a_refusal_that_cannot_be_written_leaves_the_request_unguarded(start, api, monkeypatch):
    rig = await start()
    monkeypatch.setattr(wording, "refusal", broken)

    assert (await stuck(rig, api, stream=False).ask()).calls == [CAT]
    assert rig.count("fail_opens", cause="reply") == 1


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
async def test_a_full_disk_fails_no_request(start, caplog):
    rig = await start(incident_log="/dev/full")

    assert (await stuck(rig, "chat").ask()).refused
    await until(lambda: "No space left" in caplog.text)
    assert rig.count("fail_opens", cause="disk") == 1


async def test_a_rotated_log_is_begun_anew(start):
    rig = await start()
    for name in ("first", "second"):
        agent = rig.agent(prompt=None, key=name)
        agent.history = history("chat")
        assert (await agent.ask()).refused
        await until(lambda: rig.incidents)
        assert rig.log.stat().st_mode & 0o777 == 0o600
        assert len(rig.log.rename(rig.log.with_name(name)).read_text().splitlines()) == 1


@contextlib.asynccontextmanager
async def served(upstream, folder, **settings):
    environment = {f"LOOPBREAK_{name.upper()}": str(value) for name, value in settings.items()}
    environment |= {"HOME": str(folder), "PYTHONPATH": str(Path(detect.__file__).parents[2])}
    command = [sys.executable, "-m", "proxy", "serve", "--port", "0", "--upstream", upstream]
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(*command, env=environment, cwd=folder, **pipes)
    try:
        said = await asyncio.wait_for(process.stdout.readuntil(b"/v1\n"), 60)
        yield process, re.findall(r"=(http://\S+)/v1", said.decode())[0]
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


def listens(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", int(url.rpartition(":")[2]))) == 0


@pytest.mark.parametrize("finishes", [True, False])
async def test_sigterm_lets_a_stream_drain_for_a_bounded_time(tmp_path, finishes):
    frames, go_on = events("chat", Completion("One two three.")), asyncio.Event()

    async def script(peer):
        await peer.begin()
        await peer.send(*frames[:2])
        await go_on.wait()
        await peer.send(*frames[2:])
        await peer.end()

    async with (
        Raw(script).serving() as upstream,
        served(upstream, tmp_path, drain_seconds=600 if finishes else 1) as (process, url),
        calling(url) as client,
    ):
        await post(client, "chat", request("chat", 0))
        await client.until(lambda got: b"One" in got)
        process.terminate()
        await until(lambda: not listens(url), 30)
        async with asyncio.timeout(60):
            if finishes:
                go_on.set()
                assert client.got + await client.rest() == b"".join(frames)
            else:
                with pytest.raises(h11.RemoteProtocolError, match="incomplete"):
                    await client.rest()
            said, _ = await process.communicate()

    assert b"Traceback" not in said


async def test_ctrl_c_says_that_it_waits_and_a_second_ends_quietly(tmp_path):
    async def script(peer):
        await peer.begin()
        await peer.send(*events("chat", Completion("One two three."))[:2])
        await peer.stall()

    async with (
        Raw(script).serving() as upstream,
        served(upstream, tmp_path, drain_seconds=600) as (process, url),
        calling(url) as client,
        asyncio.timeout(60),
    ):
        await post(client, "chat", request("chat", 0))
        await client.until(lambda got: b"One" in got)
        process.send_signal(signal.SIGINT)
        await process.stdout.readuntil(b"(CTRL+C to force quit)\n")
        process.send_signal(signal.SIGINT)
        said, _ = await process.communicate()

    assert (process.returncode, said) == (130, b"")
