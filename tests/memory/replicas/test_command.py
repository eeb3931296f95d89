"""`loopbreak serve` as a process: its workers, and what it says about the store."""

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import sys

import httpx
import pytest
from aiohttp import web

from proxy.cli import main
from tests.support.agents import Chat
from tests.support.rig import Recording, looping, until


@contextlib.asynccontextmanager
async def two_workers(upstream, folder):
    """Yields the supervisor, its URL and the token that it made."""
    command = [sys.executable, "-m", "proxy", "serve", "--workers", "2", "--port", "0", "--upstream", upstream]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(folder)}
    process = await asyncio.create_subprocess_exec(*command, **pipes, env=environment, start_new_session=True)
    try:
        async with asyncio.timeout(180):
            said = await process.stdout.readuntil(b"Dashboard: ") + await process.stdout.readline()
            yield process, *re.search(r"Dashboard: (\S+)/_loopbreak/#token=(\S+)", said.decode()).groups()
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


def counting(folder):
    """The workers that have started, by the files that they count in."""
    return [int(path.stem.partition("_")[2]) for path in folder.glob("loopbreak-metrics-*/counter_*.db")]


async def refuses_connections(url):
    while True:
        try:
            _, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(url).port)
        except ConnectionError:
            return True
        writer.close()
        await asyncio.sleep(0.05)


async def test_workers_share_a_token_add_up_their_metrics_and_drain(tmp_path):
    model, finish = Recording(looping), asyncio.Event()

    async def slowly(request):
        await finish.wait()
        return web.json_response({"choices": [{"message": {"role": "assistant", "content": "Done."}}]})

    async with model.serving() as upstream, two_workers(upstream, tmp_path) as (process, url, token):
        await until(lambda: len(counting(tmp_path)) == 2, 120)
        # While one worker is paused, the other takes every connection.
        for paused in counting(tmp_path):
            os.kill(paused, signal.SIGSTOP)
            agent = Chat(url, key=token).say("Find the database settings.")
            assert (await agent.work()).refused
            await agent.close()
            os.kill(paused, signal.SIGCONT)
        # Only a worker that knows the token keeps it from the upstream.
        assert [asked.headers.get("Authorization") for asked in model.asked] == [None] * 12

        async with httpx.AsyncClient(timeout=None) as http:
            assert 'loopbreak_requests_total{api="chat"} 12.0' in (await http.get(f"{url}/_loopbreak/metrics")).text

            model.script = lambda asked: slowly
            body = {"messages": [{"role": "user", "content": "Hello."}]}
            reply = asyncio.create_task(http.post(f"{url}/v1/chat/completions", json=body))
            await until(lambda: model.busy and len(model.asked) == 13, 60)
            process.terminate()
            assert await refuses_connections(url)
            finish.set()
            assert "Done." in (await reply).text
        _, said = await process.communicate()

    assert (process.returncode, list(tmp_path.glob("loopbreak-metrics-*"))) == (0, [])
    assert said.count(b"these are not shared") == 1
    assert b"Traceback" not in said


def test_a_missing_extra_is_one_line(monkeypatch, capsys):
    monkeypatch.setenv("LOOPBREAK_MEMORY", "redis://127.0.0.1:1")
    monkeypatch.setitem(sys.modules, "redis", None)

    assert main(["serve", "--port", "0"]) == 2
    assert capsys.readouterr().err.endswith("needs redis-py: pip install 'loopbreak[redis]'\n")


@pytest.mark.parametrize("rest", [":secret/1@host", "secret:1/x@host", "secret:1#x@host", ":secret@host?colour=red"])
def test_a_malformed_url_is_not_quoted(monkeypatch, capsys, rest):
    monkeypatch.setenv("LOOPBREAK_MEMORY", f"redis://{rest}")

    assert main(["serve", "--port", "0"]) == 2
    said = capsys.readouterr().err
    assert "percent-encoded" in said
    assert "secret" not in said


def test_without_a_shared_store_redis_py_is_not_imported():
    program = (
        "import asyncio, sys; from proxy.server import serve; from proxy.memory import opening\n"
        "async def main(): await opening.open_store(serve.Settings(), print, print).close()\n"
        "asyncio.run(main()); print('redis' in sys.modules)"
    )

    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
