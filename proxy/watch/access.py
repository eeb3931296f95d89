"""Who may see our own routes, and what a browser may do with them.

The token travels in a header, never in a cookie, and no CORS header is sent. So another site's page can neither borrow
the token nor send one. A peer's address counts for nothing: behind a reverse proxy, every peer looks local.
"""

import hmac
from collections.abc import Awaitable, Callable

from fastapi.responses import JSONResponse

from proxy.server.client import Message, Receive, Scope, Send
from proxy.server.services import Services

API = "/_loopbreak/api"
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    b"form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
    # The upstream's own pages share our origin, and could otherwise open the dashboard and reach into it.
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class Access:
    """Stands before the routes, so that none under the API, known or unknown, can answer without the token."""

    def __init__(self, app: Callable[[Scope, Receive, Send], Awaitable[None]], services: Services) -> None:
        self._app, self._services = app, services

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        if f"{scope['path']}/".startswith(f"{API}/") and not self._signed(scope):
            detail = "Send the admin token as `Authorization: Bearer TOKEN`."
            await JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, secured)
        else:
            await self._app(scope, receive, secured)

    def _signed(self, scope: Scope) -> bool:
        token = self._services.settings.admin_token
        scheme, _, given = dict(scope["headers"]).get(b"authorization", b"").partition(b" ")
        return bool(token and scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token.encode()))
