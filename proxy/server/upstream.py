"""The model server's side: httpx, on aiohttp's connections."""

import base64
import os
from collections.abc import AsyncIterable
from functools import lru_cache
from pathlib import Path
from typing import Any, cast

import aiohttp
import httpx
from httpx_aiohttp import AiohttpTransport
from multidict import CIMultiDict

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


def marks_its_end(response: httpx.Response) -> bool:
    """Otherwise a body ends when the connection does, and a server's death looks the same."""
    return "content-length" in response.headers or "transfer-encoding" in response.headers


def _why(error: BaseException) -> str:
    """In our own words where the error's could quote the URL or a header, which can hold a key."""
    cause = error.__cause__ if isinstance(error, httpx.HTTPError) and error.__cause__ else error
    if isinstance(cause, aiohttp.ClientConnectorCertificateError):
        return str(cause.certificate_error)
    if isinstance(cause, aiohttp.ClientSSLError | aiohttp.ClientConnectorDNSError):
        return str(cause.os_error)
    if isinstance(cause, TimeoutError):
        return "the connection timed out"
    if isinstance(cause, OSError) and (cause.errno or 0) > 0:
        return os.strerror(cause.errno or 0)
    if isinstance(cause, aiohttp.ClientConnectorError):
        return str(cause.os_error)
    if isinstance(cause, aiohttp.ClientConnectionError):
        return "it closed the connection"
    return "its answer is not HTTP"


def unreachable(upstream: str, error: BaseException) -> str:
    message = f"loopbreak got no answer from the upstream at {shown(upstream)}: {_why(error)}."
    if root(upstream).host in _LOOPBACK and _in_container():
        port = root(upstream).port or 80
        message += (
            " In a container, loopback is the container itself. For a server on the host, add"
            f" `--add-host=host.docker.internal:host-gateway -e LOOPBREAK_UPSTREAM=http://host.docker.internal:{port}`"
            " to `docker run`, and let the server listen on more than loopback."
        )
    return message


def not_found(upstream: str, target: bytes) -> str:
    """A bare 404 does not show where the two URLs were joined. The query may hold a key."""
    asked = _address(upstream)[0] + _text(target).partition("?")[0]
    return f"The upstream answers 404 for {asked}. If that path is wrong, check `upstream` and the client's base URL."


def _in_container() -> bool:
    return "container" in os.environ or Path("/.dockerenv").exists()


@lru_cache(maxsize=64)
def _address(upstream: str) -> tuple[str, Headers]:
    """The URL that targets are added to, and the header for any credentials that it had."""
    url = root(upstream)
    basic = b"Basic " + base64.b64encode(f"{url.username}:{url.password}".encode())
    return shown(upstream).rstrip("/"), [(b"authorization", basic)] if url.userinfo else []


def _text(raw: bytes) -> str:
    # aiohttp writes only UTF-8. What is not UTF-8 already is Latin-1, and keeps its characters if not its bytes.
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.decode("latin-1")


class _Verbatim(httpx.Request):
    """httpx's own URL would resolve dot segments and quote again, and its headers would join repeated ones."""

    def __init__(self, method: str, url: str, headers: Headers, body: bytes | AsyncIterable[bytes]) -> None:
        self.method, self.extensions = method, _TIMEOUT
        self.url = cast(httpx.URL, url)
        self.headers = cast(httpx.Headers, CIMultiDict([(_text(name), _text(value)) for name, value in headers]))
        if isinstance(body, bytes):
            self._content = body
        else:
            self.stream = cast(httpx.AsyncByteStream, body)


class _Response(aiohttp.ClientResponse):
    async def start(self, connection: aiohttp.connector.Connection) -> "_Response":
        try:
            await super().start(connection)
            if not 200 <= self.status <= 599:
                raise aiohttp.ClientResponseError(self.request_info, ())
        except BaseException:
            self._drop_unsent()
            raise
        self.reason = None  # which the transport fails on if it is not UTF-8, and uvicorn replaces anyway
        return self

    def release(self) -> Any:
        self._drop_unsent()
        return super().release()

    def _drop_unsent(self) -> None:
        """A plain close waits for the request to be written, which is for ever if the upstream does not read."""
        if self.connection and (transport := self.connection.transport) and transport.get_write_buffer_size():
            transport.abort()


class Upstream:
    def __init__(self) -> None:
        session = aiohttp.ClientSession(
            # llama-server closes a connection after a stream though it offers keep-alive, so none is used twice.
            connector=aiohttp.TCPConnector(limit=0, force_close=True),
            cookie_jar=aiohttp.DummyCookieJar(),
            response_class=_Response,
            read_bufsize=1 << 16,  # so much is read ahead of a slow client
            max_line_size=1 << 16,
            max_field_size=1 << 16,
        )
        # aiohttp would send a PUT or DELETE again, perhaps without its body, when the upstream closes without a word.
        session._retry_connection = False
        # A session that is handed in verifies certificates by its own context. This only saves building a second.
        self._transport = AiohttpTransport(client=session, verify=False)

    async def ask(
        self, upstream: str, method: str, target: bytes, headers: Headers, body: bytes | AsyncIterable[bytes]
    ) -> httpx.Response:
        """Straight to the transport: httpx's client would add headers, keep cookies and obey HTTP_PROXY."""
        base, credentials = _address(upstream)
        if credentials:  # they replace the client's, as SDKs send a key even to a server that wants none
            headers = [header for header in headers if header[0] != b"authorization"] + credentials
        url = f"{base}/{_text(target).removeprefix('/')}"
        return await self._transport.handle_async_request(_Verbatim(method, url, headers, body))

    async def close(self) -> None:
        await self._transport.aclose()
