"""A relay that writes down what a harness sends, since the model never sees the requests that the proxy answers."""

import asyncio
import json
import time
from pathlib import Path

import aiohttp
from aiohttp import web

from proxy import dialects
from proxy.cli.demo.model import Asked, Model

_PER_HOP = {"host", "connection", "content-length", "transfer-encoding"}


def _forwarded(headers) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _PER_HOP}


class Tap(Model):
    def __init__(self, target: str, log: Path) -> None:
        self.target, self.log = target, log
        self.requests: list[Asked] = []
        self.busy = 0
        self.last_active = time.monotonic()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        body = await request.read()
        entry = {"path": request.path_qs, "headers": dict(request.headers), "status": None}
        if request.method == "POST" and (dialect := dialects.for_path(request.path)):
            self.requests.append(Asked(dialect.name, request.headers, body))
            entry["body"] = self.requests[-1].body
        self.busy += 1
        try:
            return await self._relay(request, body, entry)
        finally:
            self.busy -= 1
            self.last_active = time.monotonic()
            with self.log.open("a") as log:
                print(json.dumps(entry), file=log)

    async def _relay(self, request: web.Request, body: bytes, entry: dict) -> web.StreamResponse:
        url, headers = self.target + request.path_qs, _forwarded(request.headers)
        async with (
            aiohttp.ClientSession(auto_decompress=False) as client,
            client.request(request.method, url, headers=headers, data=body or None) as answer,
        ):
            entry |= {"status": answer.status, "reply": ""}
            response = web.StreamResponse(status=answer.status, headers=_forwarded(answer.headers))
            await response.prepare(request)
            try:
                async for chunk in answer.content.iter_any():
                    entry["reply"] += chunk.decode(errors="replace")
                    await response.write(chunk)
            except ConnectionResetError:
                pass  # some harnesses hang up at the finish reason
            return response

    async def quiet(self, seconds: float) -> None:
        while self.busy or time.monotonic() - self.last_active < seconds:  # noqa: ASYNC110
            await asyncio.sleep(0.2)
