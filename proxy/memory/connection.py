"""The connection to Redis or Valkey. Only this file imports redis-py, and only this one sees the password."""

import math
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import parse_url

from proxy.conversation.text import one_line
from proxy.memory.store import KEPT, LONGEST_LIST

_PREFIX = "loopbreak:1:"
_SECONDS = 5  # for connecting, and for an answer. No request waits this long.


class Command(NamedTuple):
    verb: str  # one of those in shared.lua
    key: str
    value: bytes = b""
    number: int = 0


class Connection:
    """Connects when first used, and again after any failure."""

    def __init__(self, url: str, most_bytes: int, most_seconds: float, kept_seconds: float) -> None:
        """Raises ValueError, in words that may quote the URL, if that is malformed."""
        parts = urlsplit(url)
        if parts.scheme != "unix" and "@" in parts.path + parts.fragment + parts.query.partition("=")[0]:
            raise ValueError("a part of the password would be taken for the host")
        options: dict[str, Any] = {"socket_timeout": _SECONDS, "socket_connect_timeout": _SECONDS, **parse_url(url)}
        options.update(protocol=2, decode_responses=False)
        pool = ConnectionPool(**options)
        try:
            pool.make_connection()  # type: ignore[no-untyped-call]
        except Exception as error:
            raise ValueError("an option is unknown") from error
        self.where = options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"
        self._password = options.get("password")
        self._bounds = (math.ceil(most_seconds), most_bytes, _PREFIX + KEPT, math.ceil(kept_seconds), LONGEST_LIST)
        self._redis = Redis.from_pool(pool)
        self._script = self._redis.register_script(files(__package__).joinpath("shared.lua").read_text())

    async def run(self, commands: Sequence[Command]) -> tuple[int, list[Any]]:
        """One round trip. Returns how many entries were dropped to make room, and each command's answer."""
        fields: list[Any] = [field for verb, key, *rest in commands for field in (verb, _PREFIX + key, *rest)]
        forgotten, answers = await self._script([_PREFIX + "used", _PREFIX + "sizes"], [*self._bounds, *fields])
        return forgotten, answers

    def explain(self, error: Exception) -> str:
        # A server that does not know a command quotes its arguments: the password, or a conversation.
        said = str(error).partition(", with args")[0] or type(error).__name__
        return one_line(said.replace(self._password, "***") if self._password else said, 200)

    async def close(self) -> None:
        await self._redis.aclose()
