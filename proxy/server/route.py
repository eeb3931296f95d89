"""One request's way to its upstream, and the plain relay of whatever comes back."""

import logging
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import cast

import httpx

from proxy.config.settings import Settings
from proxy.dialects.protocol import Dialect
from proxy.server import upstream
from proxy.server.client import Client, Headers, end_to_end
from proxy.server.services import Services

# Sees each chunk before the client does, and whether it is the last.
Tap = Callable[[bytes, bool], Awaitable[None]]
_KEYED = (b"authorization", b"x-api-key", b"api-key")


def chunks(response: httpx.Response) -> AsyncIterable[bytes]:
    return cast(AsyncIterator[bytes], response.stream)


@dataclass
class Route:
    services: Services
    settings: Settings
    client: Client
    profile: str
    target: bytes  # path and query, as the client wrote them
    dialect: Dialect  # whose shape errors take
    inspected: bool

    async def ask(self, body: bytes | AsyncIterable[bytes]) -> httpx.Response:
        url = self.settings.upstream_for(self.profile)
        try:
            response = await self.services.upstream.ask(url, self.client.method, self.target, self._headers(), body)
        except upstream.FAILURES:
            self._count("unreachable")
            raise
        if response.status_code >= 500:
            self._count("status")
        elif response.status_code == 404 and self.inspected:
            self.services.reporter.once(upstream.not_found(url, self.target), logging.WARNING)
        return response

    def _headers(self) -> Headers:
        # We have answered an `Expect` ourselves.
        if self.inspected:
            headers = end_to_end(self.client.headers, b"host", b"expect", b"content-length", b"accept-encoding")
            headers.append((b"accept-encoding", b"identity"))
        else:
            headers = end_to_end(self.client.headers, b"host", b"expect")
        if token := self.settings.admin_token:
            ours = [token.encode()]
            headers = [(name, value) for name, value in headers if name not in _KEYED or value.split()[-1:] != ours]
        return headers

    async def relay(self, body: bytes | AsyncIterable[bytes]) -> None:
        try:
            response = await self.ask(body)
        except upstream.FAILURES as error:
            await self.unreachable(error)
        else:
            await self.pass_on(response)

    async def pass_on(self, response: httpx.Response, tap: Tap | None = None) -> None:
        # uvicorn would insist on a body of the stated length, though these have none.
        unwanted = [b"content-length"] if response.status_code in (204, 304) else []
        try:
            await self.client.start(response.status_code, end_to_end(response.headers.raw, *unwanted))
            # A client that knows the length does not wait for the end of the upstream's reply.
            left = int(response.headers.get("content-length", -1))
            async for chunk in chunks(response):
                left -= len(chunk)
                if tap:
                    await tap(chunk, left == 0)
                await self.client.write(chunk)
            if tap and left:
                await tap(b"", True)
            await self.client.end()
        except upstream.FAILURES:
            self._count("broken")
        finally:
            await response.aclose()

    def _count(self, failure: str) -> None:
        # An upload that the client broke off also ends as a failure of the request.
        if not self.client.gone:
            self.services.metrics.upstream_errors.labels(failure).inc()

    async def unreachable(self, error: BaseException) -> None:
        if not self.client.gone:
            message = upstream.unreachable(self.settings.upstream_for(self.profile), error)
            self.services.reporter.once(message, logging.ERROR)
            await self.error(502, "upstream_unreachable", message)

    async def error(self, status: int, code: str, message: str) -> None:
        await self.client.error(status, self.dialect.error(status, code, message))
