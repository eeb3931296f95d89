"""Who may see our own routes, and what a browser may do with them.

The token travels in a header, never in a cookie, and no CORS header is sent. So another site's page can neither borrow
the token nor send one. A peer's address counts for nothing: behind a reverse proxy, every peer looks local.
"""

import hmac

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import Message, Send

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
    "cross-origin-resource-policy": "same-origin",
}


def is_signed(request: Headers, token: str | None) -> bool:
    scheme, _, given = request.get("authorization", "").encode("latin-1").partition(b" ")
    return bool(token and scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token.encode()))


def secured(request: Headers, send: Send) -> Send:
    # The upstream's own pages share our origin, and could otherwise open the dashboard and reach into it.
    # `same-origin` lets in a page that asks for the same, but Firefox knows nothing stricter.
    opener = "same-origin" if "Firefox/" in request.get("user-agent", "") else "noopener-allow-popups"

    async def with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(_HEADERS | {"cross-origin-opener-policy": opener})
        await send(message)

    return with_headers
