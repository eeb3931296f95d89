"""The ASGI application: our own routes go to the watchers, and all else to the relay."""

import asyncio
import contextlib
import re

from proxy.admin import app as admin
from proxy.config.loading import Source
from proxy.config.settings import Settings
from proxy.server import reload
from proxy.server.client import Receive, Scope, Send
from proxy.server.relay import relay
from proxy.server.services import Services

# Also under a profile, where a program lands that adds our path to its agent's base URL.
_OWN = re.compile(r"(?:/_profile/[^/]*)?(/_loopbreak(?:/.*)?)", re.DOTALL)


class App:
    def __init__(self, settings: Settings, source: Source | None = None) -> None:
        self._settings = settings
        self._source = source

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._live(receive, send)
        elif own := _OWN.fullmatch(scope["path"]):
            await self._own({**scope, "path": own[1]}, receive, send)
        else:
            await relay(self.services, scope, receive, send)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        self.services = Services(self._settings)
        self._own = admin.Admin(self.services)
        if self._source:
            self.services.spawn(reload.follow(self.services, self._source))
        await send({"type": "lifespan.startup.complete"})
        with contextlib.suppress(asyncio.CancelledError):  # after a second Ctrl-C, uvicorn sends no shutdown
            await receive()
        await self.services.close()
        await send({"type": "lifespan.shutdown.complete"})
