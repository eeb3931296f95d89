import asyncio
import contextlib
import os
import shutil

import httpx
import pytest
from aiohttp import web

from proxy.cli.demo.wire import Reply, chat_stream

TOKEN = "open-sesame"


@pytest.fixture
async def watched(start):
    """Like `start`, with an admin token. The rig's `api` is a client that sends it."""
    async with contextlib.AsyncExitStack() as stack:

        async def watched(*script, **settings):
            rig = await start(*script, **{"admin_token": TOKEN} | settings)
            rig.token = rig.app.services.settings.admin_token
            signed = {"Authorization": f"Bearer {rig.token}".encode()}
            client = httpx.AsyncClient(base_url=f"{rig.url}/_loopbreak/api", headers=signed, timeout=30)
            rig.api = await stack.enter_async_context(client)

            async def listed(**query):
                return (await rig.api.get("conversations", params=query)).json()["conversations"]

            rig.listed = listed
            return rig

        yield watched


@pytest.fixture
def held():
    """A script whose Chat stream begins, and then waits for `held.go`."""

    async def answer(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        events = list(chat_stream(Reply("Let me think this over."), "mock"))
        await response.write(b"".join(events[:2]))
        await script.go.wait()
        await response.write(b"".join(events[2:]))
        return response

    def script(asked):
        return answer

    script.go = asyncio.Event()
    return script


@pytest.fixture
async def page():
    """A page in Chromium. An error in a script, or a breach of the content policy, fails the test."""
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    from playwright.async_api import async_playwright, expect  # slow to import

    expect.set_options(timeout=20_000)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium)
        page = await browser.new_page(viewport={"width": 1280, "height": 800})
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda said: "Content Security Policy" in said.text and errors.append(said.text))
        yield page
        await browser.close()
    assert errors == []
