"""Our own routes, under `/_loopbreak/`. Only the API shows anybody's text, so the rest needs no token."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

import orjson
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from proxy import __version__
from proxy.admin import access
from proxy.breaker.events import Headers
from proxy.server.client import Client, Receive, Scope, Send
from proxy.server.services import Services

Asgi = Callable[[Scope, Receive, Send], Awaitable[None]]
_JSON = "application/json"
# Not from `mimetypes`: on Windows it may call a script plain text, which a browser then refuses to run.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class Admin:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._api: Asgi | None = None
        self._loading = asyncio.Lock()
        self._files = {
            "" if path.stem == "index" else path.name: (f"{_TYPES[path.suffix]}; charset=utf-8", path.read_bytes())
            for path in Path(__file__).with_name("dashboard").iterdir()
            if path.suffix in _TYPES
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        send = access.secured(send)
        client, name = Client(scope, receive, send), scope["path"].removeprefix("/_loopbreak/")
        if name.partition("/")[0] == "api":
            if access.is_signed(client, self._services.settings.admin_token):
                await (self._api or await self._load_api())(scope, receive, send)
            else:
                detail = "Send the admin token as `Authorization: Bearer TOKEN`."
                await _problem(client, 401, detail, [(b"www-authenticate", b"Bearer")])
        elif client.method not in ("GET", "HEAD"):
            await _problem(client, 405, "Method Not Allowed", [(b"allow", b"GET, HEAD")])
        elif scope["path"] == "/_loopbreak":
            # Relative, like every URL in the page, so that a reverse proxy may mount us anywhere.
            await client.answer(307, [(b"location", b"_loopbreak/")], b"")
        elif page := self._page(name):
            await client.answer(200, [(b"content-type", page[0].encode())], page[1])
        else:
            await _problem(client, 404, "Not Found", [])

    def _page(self, name: str) -> tuple[str, bytes] | None:
        if name == "health":
            return _JSON, orjson.dumps({"status": "ok", "version": __version__})
        if name == "metrics":
            return CONTENT_TYPE_LATEST, generate_latest(self._services.metrics.registry)
        return self._files.get(name)

    async def _load_api(self) -> Asgi:
        """On first use, and in a thread: FastAPI would add a third to the time that the proxy takes to start."""

        def load() -> Asgi:
            from proxy.admin import api

            return api.application(self._services)

        async with self._loading:
            self._api = self._api or await asyncio.to_thread(load)
            return self._api


async def _problem(client: Client, status: int, detail: str, headers: Headers) -> None:
    await client.answer(status, [(b"content-type", _JSON.encode()), *headers], orjson.dumps({"detail": detail}))
