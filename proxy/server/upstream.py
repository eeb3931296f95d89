"""The model server's side: httpx, on aiohttp's connections."""

import os
from collections.abc import AsyncIterable
from functools import lru_cache
from pathlib import Path

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport

from proxy.server.client import Headers

# The transport maps only some of aiohttp's errors to httpx's.
FAILURES = (httpx.HTTPError, aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)
# A queued request gets no byte for as long as the slot is taken, so only connecting has a time limit.
_TIMEOUT = {"timeout": {"connect": 10}}
_LOOPBACK = ("127.0.0.1", "localhost", "::1", "0.0.0.0")


@lru_cache(maxsize=64)
def root(upstream: str) -> httpx.URL:
    """Clients send `/v1` themselves."""
    return httpx.URL(upstream.rstrip("/").removesuffix("/v1"))


def shown(upstream: str) -> str:
    return str(root(upstream).copy_with(userinfo=b""))


def unreachable(upstream: str, error: BaseException) -> str:
    cause = error.__cause__ or error
    if isinstance(cause, aiohttp.ClientConnectorError) and (number := cause.os_error.errno or 0) > 0:
        why = os.strerror(number) if not isinstance(cause, aiohttp.ClientSSLError) else str(cause.os_error)
    elif isinstance(cause, aiohttp.ClientResponseError):
        why = "its answer is not HTTP"  # the error's own words would quote the query, which can hold a key
    else:
        why = "the connection timed out" if isinstance(cause, TimeoutError) else str(cause) or type(cause).__name__
    message = f"loopbreak got no answer from the upstream at {shown(upstream)}: {why}."
    if root(upstream).host in _LOOPBACK and _in_container():
        port = root(upstream).port or 80
        message += (
            " In a container, loopback is the container itself. For a server on the host, add"
            f" `--add-host=host.docker.internal:host-gateway -e LOOPBREAK_UPSTREAM=http://host.docker.internal:{port}`"
            " to `docker run`, and let the server listen on more than loopback."
        )
    return message


def _in_container() -> bool:
    return "container" in os.environ or Path("/.dockerenv").exists()


class Upstream:
    def __init__(self) -> None:
        # llama-server closes a connection after a stream though it offers keep-alive, so none is used twice.
        connector = aiohttp.TCPConnector(limit=0, force_close=True)
        session = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), max_line_size=1 << 16, max_field_size=1 << 16
        )
        # A session that is handed in verifies certificates by its own context. This only saves building a second.
        self._transport = AiohttpTransport(client=session, verify=False)

    async def ask(
        self, upstream: str, method: str, target: bytes, headers: Headers, body: bytes | AsyncIterable[bytes]
    ) -> httpx.Response:
        """Straight to the transport: httpx's client would add headers, keep cookies and obey HTTP_PROXY."""
        base = root(upstream)
        url = base.copy_with(raw_path=base.raw_path.rstrip(b"/") + target)
        request = httpx.Request(method, url, headers=headers, content=body, extensions=_TIMEOUT)
        return await self._transport.handle_async_request(request)

    async def close(self) -> None:
        await self._transport.aclose()
