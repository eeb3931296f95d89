"""Output that nobody takes holds nothing up."""

import asyncio
import contextlib
import os
import subprocess
import sys

import httpx
import pytest

from tests.support.agents import Chat
from tests.support.rig import Recording, looping

FLOOD = """
import logging, sys
from proxy.report import terminal
terminal.start()
for number in range(3000):
    terminal.say("x" * 200)
    logging.getLogger("loopbreak").info("y" * 200)
"""


@pytest.fixture
def full_pipe():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writing, b"x" * 512)
    os.set_blocking(writing, True)
    yield writing
    os.close(reading)
    os.close(writing)


async def test_the_proxy_starts_guards_and_ends_behind_a_full_pipe(full_pipe, http, port):
    async with Recording(looping).serving() as upstream, asyncio.timeout(90):
        command = ["-m", "proxy", "serve", "--upstream", upstream, "--port", str(port)]
        proxy = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=full_pipe, stderr=full_pipe)
        try:
            while True:
                with contextlib.suppress(httpx.ConnectError):
                    await http.get(f"http://127.0.0.1:{port}/_loopbreak/health")
                    break
                await asyncio.sleep(0.1)
            agent = Chat(f"http://127.0.0.1:{port}").say("Go.")
            async with agent.client:
                assert (await agent.work()).refused
            proxy.terminate()
            await proxy.wait()
        finally:
            if proxy.returncode is None:
                proxy.kill()


def test_full_pipes_hold_up_neither_the_program_nor_its_exit():
    with subprocess.Popen([sys.executable, "-c", FLOOD], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        assert child.wait(60) == 0


@pytest.mark.parametrize("redirection", [">&- 2>&-", "</dev/null 1<&0 2<&0"])
def test_output_that_cannot_be_written_is_no_error(redirection):
    assert subprocess.run(["sh", "-c", f'"$0" -c "$1" {redirection}', sys.executable, FLOOD]).returncode == 0


def test_a_reader_that_comes_back_is_told_of_the_gap():
    script = FLOOD + "print('flooded', file=open(sys.argv[1], 'w'))\nterminal.flush()\nterminal.say('back')"
    script = script.replace('logging.getLogger("loopbreak").info("y" * 200)', "")
    command = [sys.executable, "-c", script, "/dev/stderr"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        child.stderr.readline()
        *kept, gap, last = child.stdout.read().splitlines()

    assert last == "back"
    told = [int(line[1:].split()[0]) for line in (*kept, gap) if "were dropped" in line]
    assert told and sum(told) + sum(line.startswith("x") for line in kept) == 3000
