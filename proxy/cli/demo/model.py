"""A model server that says what a script tells it to, in any of the four APIs."""

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass

from aiohttp import web
from propcache import cached_property

from proxy import dialects
from proxy.cli.demo.wire import WIRES, Completion, Json
from proxy.conversation import Conversation, Step, Turn


@dataclass
class Asked:
    """A request, as the script sees it."""

    api: str
    headers: Mapping[str, str]
    raw: bytes

    @cached_property
    def body(self) -> Json:
        return dict(json.loads(self.raw))

    @cached_property
    def conversation(self) -> Conversation:
        return dialects.BY_NAME[self.api].read(self.body)

    @property
    def steps(self) -> list[Step]:
        return [step for event in self.conversation.events if isinstance(event, Turn) for step in event.steps]


class Model:
    def __init__(self, script: Callable[[Asked], Completion]) -> None:
        self.script = script

    @contextlib.asynccontextmanager
    async def serving(self, port: int = 0) -> AsyncIterator[str]:
        """Listen on loopback, and yield the URL."""
        app = web.Application(client_max_size=1 << 30)
        app.router.add_route("*", "/{path:.*}", self.handle)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, auto_decompress=False)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", port, backlog=2048).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if request.path == "/v1/models":
            return web.json_response({"object": "list", "data": [{"id": "mock", "object": "model"}]})
        if request.method != "POST" or not (dialect := dialects.for_path(request.path)):
            raise web.HTTPNotFound
        asked = Asked(dialect.name, request.headers, await request.read())
        return await self.say(request, asked, self.script(asked))

    async def say(self, request: web.Request, asked: Asked, reply: Completion) -> web.StreamResponse:
        wire, model = WIRES[asked.api], asked.body.get("model", "mock")
        if not asked.body.get("stream", asked.api == "ollama"):
            return web.json_response(wire.whole(reply, model))
        response = web.StreamResponse(headers={"Content-Type": wire.stream_type})
        with contextlib.suppress(ConnectionError):  # the proxy hangs up on a runaway reply
            await response.prepare(request)
            for event in wire.stream(reply, model):
                await response.write(event)
                await asyncio.sleep(reply.pause)
        return response
