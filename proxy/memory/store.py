"""Bytes by key, in this process, bounded in size and age."""

import contextlib
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence

from proxy.memory.kept import Kept, Subscriber

KEPT = "kept:"  # a key that begins so is never evicted for room, and outlives a restart
CLAIM = "claim:"
LONGEST_LIST = 1 << 15  # bytes
# What an entry costs beyond its bytes: its key, its time and its place in the tables. Most entries are little else.
_OVERHEAD = 360


class _Entries:
    """The least recently used go first, for room or for age. A request's 20 uses of a `TTLCache` took 0.4 ms."""

    def __init__(self, most_bytes: int, most_seconds: float, forgot: Callable[[], None]) -> None:
        self.most_bytes, self._most_seconds, self._forgot = most_bytes, most_seconds, forgot
        self._values: OrderedDict[str, tuple[bytes, float]] = OrderedDict()  # each with the time when it expires
        self._size = 0

    def read(self, key: str) -> bytes | None:
        """This counts as no use."""
        entry = self._values.get(key)
        return entry[0] if entry and time.monotonic() < entry[1] else None

    def write(self, key: str, value: bytes | None) -> None:
        values, now = self._values, time.monotonic()
        if old := values.pop(key, None):
            self._size -= len(old[0]) + _OVERHEAD
        if value is not None and len(value) + _OVERHEAD > self.most_bytes:
            self._forgot()
        elif value is not None:
            values[key] = (value, now + self._most_seconds)
            self._size += len(value) + _OVERHEAD
        while values and (self._size > self.most_bytes or next(iter(values.values()))[1] <= now):
            oldest, expires = values.popitem(last=False)[1]
            self._size -= len(oldest) + _OVERHEAD
            if expires > now:
                self._forgot()


class Store:
    """Writes never wait. Reads are coroutines, so that a shared store can stand in."""

    shared = False

    def __init__(self, most_bytes: int, most_seconds: float, kept: Kept, forgot: Callable[[], None]) -> None:
        self.kept = kept
        self._entries = _Entries(most_bytes, most_seconds, forgot)
        self._lists: dict[str, OrderedDict[bytes, None]] = {}

    @property
    def reachable(self) -> bool:
        return True

    async def get(self, *keys: str) -> list[bytes | None]:
        await self.kept.load()
        values = [self._read(key) for key in keys]
        for key, value in zip(keys, values, strict=True):
            if value is not None and not key.startswith(KEPT):
                self._entries.write(key, value)  # its age counts from its last use
        return values

    async def peek(self, *keys: str) -> list[bytes | None]:
        """Read as an onlooker, so that an open dashboard keeps nothing from being forgotten."""
        await self.kept.load()
        return [self._read(key) for key in keys]

    def put(self, key: str, value: bytes) -> None:
        self._write(key, value)

    def delete(self, key: str) -> None:
        self._write(key, None)

    def enlist(self, key: str, member: str) -> None:
        """Add a word to the front of the key's value, unless it is there. The oldest fall off a long one."""
        word, value = f"{member} ".encode(), self._read(key) or b""
        if word not in value:
            self._write(key, (word + value)[:LONGEST_LIST].rpartition(b" ")[0] + b" ")

    def delist(self, key: str, member: str) -> None:
        if value := self._read(key):
            self._write(key, value.replace(f"{member} ".encode(), b"") or None)

    async def claim(self, names: Sequence[str]) -> str | None:
        """Take, atomically, the first of these names that nobody has taken."""
        name = next((name for name in names if self._read(CLAIM + name) is None), None)
        if name:
            self.put(CLAIM + name, b"")
        return name

    async def count(self, key: str) -> int | None:
        """Add one, atomically, and return the sum. None if a shared store does not answer."""
        count = int(self._read(key) or 0) + 1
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

    @contextlib.contextmanager
    def watching(self, key: str, subscriber: Subscriber) -> Iterator[None]:
        """Meanwhile, show `subscriber` what other processes write under the key, perhaps more than once."""
        self.kept.subscribers[subscriber] = key
        try:
            yield
        finally:
            del self.kept.subscribers[subscriber]

    async def flush(self) -> None:
        """Wait, briefly, until others can read what was written."""

    async def close(self) -> None:
        await self.kept.close()

    def _read(self, key: str) -> bytes | None:
        return self.kept.read(key) if key.startswith(KEPT) else self._entries.read(key)

    def _write(self, key: str, value: bytes | None) -> None:
        (self.kept if key.startswith(KEPT) else self._entries).write(key, value)
