"""Bytes by key, in this process, bounded in size and age."""

import contextlib
import time
from collections import OrderedDict
from collections.abc import Callable

# What an entry costs beyond its bytes: its key, its time and its place in the table. Most entries are little else.
_OVERHEAD = 400

Watcher = Callable[[bytes], None]


class Store:
    """Writes never wait. Reads are coroutines, so that a shared store can stand in."""

    def __init__(self, most_bytes: int, most_seconds: float, forgot: Callable[[], None] = lambda: None) -> None:
        self.most_bytes = most_bytes
        self.most_seconds = most_seconds
        self._forgot = forgot
        self._entries: OrderedDict[str, tuple[float, bytes]] = OrderedDict()  # the least recently used first
        self._size = 0
        self._lists: dict[str, OrderedDict[bytes, None]] = {}

    async def get(self, *keys: str) -> list[bytes | None]:
        self._trim()
        return [self._touch(key) for key in keys]

    async def peek(self, *keys: str) -> list[bytes | None]:
        """Read as an onlooker, so that an open dashboard keeps nothing from being forgotten."""
        self._trim()
        return [entry[1] if (entry := self._entries.get(key)) else None for key in keys]

    def put(self, key: str, value: bytes) -> None:
        self._remove(key)
        self._entries[key] = (time.monotonic(), value)
        self._size += len(value) + _OVERHEAD
        self._trim()

    def delete(self, key: str) -> None:
        self._remove(key)

    async def count(self, key: str) -> int | None:
        """Add one, atomically, and return the sum. None if a shared store does not answer."""
        count = int(self._touch(key) or 0) + 1
        self.put(key, b"%d" % count)
        return count

    def push(self, name: str, member: bytes, keep: int) -> list[bytes]:
        """Move a member to the front of one of a few named lists. Returns those that fell off the end."""
        members = self._lists.setdefault(name, OrderedDict())
        members[member] = None
        members.move_to_end(member)
        return [members.popitem(last=False)[0] for _ in range(len(members) - keep)]

    async def members(self, name: str) -> list[bytes]:
        """The latest first."""
        return list(reversed(self._lists.get(name, {})))

    def watching(self, key: str, watcher: Watcher) -> contextlib.AbstractContextManager[None]:
        """Meanwhile, show `watcher` the value now and then, if other processes can write it."""
        return contextlib.nullcontext()

    async def flush(self) -> None:
        """Wait, briefly, until others can read what was written."""

    async def close(self) -> None:
        pass

    def _touch(self, key: str) -> bytes | None:
        if (entry := self._entries.pop(key, None)) is None:
            return None
        self._entries[key] = (time.monotonic(), entry[1])
        return entry[1]

    def _remove(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self._size -= len(entry[1]) + _OVERHEAD

    def _trim(self) -> None:
        expired = time.monotonic() - self.most_seconds
        while self._entries:
            key, (used, _) = next(iter(self._entries.items()))
            if used > expired:
                if self._size <= self.most_bytes:
                    return
                self._forgot()
            self._remove(key)
