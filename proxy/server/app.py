"""The ASGI application: our own routes go to FastAPI, and all else to the relay."""

from proxy.loading import Source
from proxy.server.client import Receive, Scope, Send
from proxy.server.relay import relay
from proxy.server.services import Services
from proxy.settings import Settings
from proxy.watch import admin


class App:
    def __init__(self, settings: Settings, source: Source | None = None) -> None:
        self._settings = settings
        self._source = source

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._live(receive, send)
        elif f"{scope['path']}/".startswith("/_loopbreak/"):
            await self._own(scope, receive, send)
        else:
            await relay(self.services, scope, receive, send)

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        self.services = Services(self._settings)
        self._own = admin.routes(self.services)
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self.services.close()
        await send({"type": "lifespan.shutdown.complete"})
