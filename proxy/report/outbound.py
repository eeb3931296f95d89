"""The HTTP client for the calls that we make ourselves, as opposed to those that we relay."""

import asyncio
import contextlib
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterator
from functools import cache
from typing import TYPE_CHECKING

from proxy import __version__

if TYPE_CHECKING:
    import httpx

logging.getLogger("httpx").setLevel(logging.WARNING)  # it would log each URL, and a URL can be a key
_system_certificates = cache(ssl.create_default_context)


@contextlib.asynccontextmanager
async def client(seconds: float) -> AsyncIterator["httpx.AsyncClient"]:
    """Raises TimeoutError after `seconds` in all. Like the relay, it follows no redirect and no HTTPS_PROXY."""
    # Loading httpx and the certificates takes long enough to be seen as a gap in other clients' streams.
    async with await asyncio.to_thread(_new_client) as opened, asyncio.timeout(seconds):
        yield opened


def why(error: BaseException) -> str:
    """Why a call failed, from the error's first cause. httpx's own message can quote the URL."""
    if isinstance(error, TimeoutError):
        return "it timed out"
    while cause := error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, ssl.SSLError | socket.gaierror):
        return str(error.strerror)
    return os.strerror(error.errno) if isinstance(error, OSError) and error.errno else type(error).__name__


def _new_client() -> "httpx.AsyncClient":
    import httpx

    headers = {"User-Agent": f"loopbreak/{__version__}"}
    return httpx.AsyncClient(headers=headers, verify=_system_certificates(), trust_env=False, timeout=None)
