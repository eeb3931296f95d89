"""A relay on uvicorn and aiohttp that reads nothing. No proxy on those libraries can cost much less."""

import sys
from functools import cache

import aiohttp
import uvicorn


@cache
def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(sys.argv[2], connector=aiohttp.TCPConnector(limit=0, force_close=True))


async def relay(scope, receive, send):
    parts = [await receive()]
    while parts[-1].get("more_body"):
        parts.append(await receive())
    body = b"".join(part.get("body", b"") for part in parts)
    async with _session().request(scope["method"], scope["path"], data=body or None) as response:
        await send({"type": "http.response.start", "status": response.status})
        while data := await response.content.readany():
            await send({"type": "http.response.body", "body": data, "more_body": True})
        await send({"type": "http.response.body"})


if __name__ == "__main__":
    uvicorn.run(relay, port=int(sys.argv[1]), lifespan="off", access_log=False, log_level="error")
