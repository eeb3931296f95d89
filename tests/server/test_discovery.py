"""The search for a local server, among ports of the test's own."""

import asyncio
import contextlib
import socket

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from proxy.server import discovery

MODELS = (200, '{"object": "list", "data": []}')
LOCKED = (401, '{"error": {"message": "Invalid API Key"}}')
WEB_APPLICATIONS = [(200, "<!doctype html>"), (404, '{"detail": "Not Found"}'), (200, '{"hello": 1}')]


@pytest.fixture
def search(monkeypatch):
    async def search(*answers):
        """Returns the index of the server that was taken, and what was said. None is a port that is closed."""
        async with contextlib.AsyncExitStack() as stack:
            ports = []
            for answer in answers:
                if answer is None:
                    (closed := stack.enter_context(socket.socket())).bind(("127.0.0.1", 0))
                    ports.append(closed.getsockname()[1])
                    continue

                async def handle(request, answer=answer):
                    return web.Response(status=answer[0], text=answer[1])

                ports.append((await stack.enter_async_context(RawTestServer(handle))).port)
            monkeypatch.setattr(discovery, "SERVER_PORTS", ports)
            url, said = await asyncio.to_thread(discovery.search)
        return url and ports.index(int(url.rpartition(":")[2])), said

    return search


async def test_it_takes_the_first_model_server_and_names_the_others(search):
    taken, said = await search(None, *WEB_APPLICATIONS, LOCKED, MODELS, MODELS)

    assert (taken, said.count("http://")) == (5, 3)


async def test_a_server_that_wants_a_key_counts(search):
    assert (await search(None, LOCKED))[0] == 1


async def test_with_none_it_says_what_to_do(search):
    taken, said = await search(None, *WEB_APPLICATIONS)

    assert (taken, "Give --upstream URL" in said) == (None, True)
