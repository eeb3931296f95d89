"""Who may see our own routes, and what a browser may do with them.

The token travels in a header, never in a cookie, and no CORS header is sent. So another site's page can neither borrow
the token nor send one. A peer's address counts for nothing: behind a reverse proxy, every peer looks local.
"""

import hmac

from proxy.server.client import Client, Message, Send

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


def is_signed(client: Client, token: str | None) -> bool:
    scheme, _, given = client.header("authorization").encode("latin-1").partition(b" ")
    return bool(token and scheme.lower() == b"bearer" and hmac.compare_digest(given.strip(), token.encode()))


def secured(send: Send) -> Send:
    async def with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], *_HEADERS]
        await send(message)

    return with_headers
