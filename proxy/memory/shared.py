"""A store that proxies share, in Redis or Valkey.

One task talks to the server: it sends all queued writes, then all queued reads, as one batch. So a proxy reads its
own writes, and a request that stops waiting cancels nothing. Whatever is written or read is also kept in this
process, and that copy answers while the server does not.
"""

import asyncio
import contextlib
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from proxy.memory.connection import Command, Connection
from proxy.memory.kept import Kept, Subscriber
from proxy.memory.store import CLAIM, KEPT, Store

log = logging.getLogger("loopbreak")

_POLL_SECONDS = 0.2  # between looks at the watched keys, or at a server that is in trouble
_SLOW_BATCHES = 3  # in a row. One alone is more likely our own event loop being busy.
_MOST_QUEUED = 16 << 20  # bytes of writes
_BY_MEMBER = ("push", "enlist", "delist")

Read = tuple[Sequence[Command], asyncio.Future[list[Any] | None]]


class SharedStore(Store):
    shared = True
    patience = 0.05  # seconds

    def __init__(
        self,
        url: str,
        most_bytes: int,
        most_seconds: float,
        kept: Kept,
        forgot: Callable[[], None],
        trouble: Callable[[], None],
    ) -> None:
        super().__init__(most_bytes, most_seconds, kept, lambda: None)
        self._server = Connection(url, most_bytes, most_seconds, kept.most_seconds)
        self._server_forgot, self._trouble = forgot, trouble
        self._writes: dict[str | tuple[str, bytes], Command] = {}  # only the latest for each key or list member
        self._queued = 0
        self._reads: list[Read] = []
        self._fallen: dict[str, list[bytes]] = {}
        self._alive = f"alive:{secrets.token_hex(8)}"  # a key that is missing once the server has lost its data
        self._waited: WeakKeyDictionary[Any, tuple[float, float]] = WeakKeyDictionary()
        self._cooling = False  # while set, nobody waits for the server
        self._slow = 0
        self._complaint = ""
        self._work = asyncio.Event()
        self._work.set()  # connect now, so that a wrong address is reported at the start
        self._pump = asyncio.create_task(self._run())

    @property
    def reachable(self) -> bool:
        return not self._cooling

    async def get(self, *keys: str) -> list[bytes | None]:
        await self.kept.load()
        values = await self._ask([Command("get", key) for key in keys])
        return await super().get(*keys) if values is None else values

    async def peek(self, *keys: str) -> list[bytes | None]:
        values = await self._ask([Command("peek", key) for key in keys], for_agent=False)
        return await super().peek(*keys) if values is None else values

    def put(self, key: str, value: bytes) -> None:
        super().put(key, value)
        self._queue(Command("put", key, value))

    def delete(self, key: str) -> None:
        super().delete(key)
        self._queue(Command("delete", key))

    def enlist(self, key: str, member: str) -> None:
        super().enlist(key, member)
        self._queue(Command("enlist", key, f"{member} ".encode()))

    def delist(self, key: str, member: str) -> None:
        super().delist(key, member)
        self._queue(Command("delist", key, f"{member} ".encode()))

    async def claim(self, names: Sequence[str]) -> str | None:
        answers = await self._ask([Command("claim", CLAIM, " ".join(names).encode())])
        if answers is None:
            return await super().claim(names)
        if name := answers[0] and str(answers[0].decode()):
            self._write(CLAIM + name, b"")
        return name or None

    async def count(self, key: str) -> int | None:
        answers = await self._ask([Command("count", key)])
        return int(answers[0]) if answers else None

    def push(self, name: str, member: bytes, keep: int) -> list[bytes]:
        """Only the server knows what fell off, so that is returned one push late."""
        super().push(name, member, keep)
        self._queue(Command("push", name, member, keep))
        return [fallen for fallen in self._fallen.pop(name, ()) if fallen != member]

    async def members(self, name: str) -> list[bytes]:
        answers = await self._ask([Command("members", name)], for_agent=False)
        return list(answers[0]) if answers else await super().members(name)

    async def flush(self) -> None:
        await self._ask([])

    async def close(self) -> None:
        if not self._complaint:
            await asyncio.wait([self._send([])], timeout=1)
        self._pump.cancel()
        await asyncio.wait([self._pump])
        with contextlib.suppress(Exception):
            await self._server.close()
        await super().close()

    def _queue(self, write: Command) -> None:
        slot = (write.key, write.value) if write.verb in _BY_MEMBER else write.key
        if replaced := self._writes.pop(slot, None):
            self._queued -= _size(replaced)
        self._writes[slot] = write
        self._queued += _size(write)
        while self._queued > min(_MOST_QUEUED, self._entries.most_bytes):
            self._queued -= _size(self._writes.pop(next(iter(self._writes))))
            self._server_forgot()
        self._work.set()

    def _send(self, commands: Sequence[Command]) -> asyncio.Future[list[Any] | None]:
        answer: asyncio.Future[list[Any] | None] = asyncio.get_running_loop().create_future()
        self._reads.append((commands, answer))
        self._work.set()
        return answer

    async def _ask(self, commands: Sequence[Command], *, for_agent: bool = True) -> list[Any] | None:
        """None if the server does not answer in time."""
        if not self._cooling:
            # An agent's request is one task. The reads that it makes within a second share one allowance.
            task, began = asyncio.current_task(), time.monotonic()
            since, spent = self._waited.get(task, (began, 0))
            if began - since > 1 or not for_agent:
                since, spent = began, 0
            answer = self._send(commands)
            await asyncio.wait([answer], timeout=max(self.patience - spent, self.patience / 5))
            self._waited[task] = (since, spent + time.monotonic() - began)
            if not answer.done():
                await asyncio.sleep(0)  # if it was our own loop that was busy, the answer is just being read
            if not answer.done():
                self._cooling = True
            elif (answers := answer.result()) is not None:
                return answers
        self._trouble()
        return None

    async def _run(self) -> None:
        looked = 0.0
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._work.wait()
            if (self.kept.subscribers or self.kept.entries) and time.monotonic() - looked >= _POLL_SECONDS:
                looked = time.monotonic()
                self._look(dict(self.kept.subscribers))
                self._send([Command("get", self._alive)]).add_done_callback(self._restore)
            if self._work.is_set() or self._cooling:
                self._work.clear()
                if not await self._exchange():
                    await asyncio.sleep(_POLL_SECONDS)

    def _look(self, subscribers: dict[Subscriber, str]) -> None:
        def tell(answer: asyncio.Future[list[Any] | None]) -> None:
            for subscriber, value in zip(subscribers, answer.result() or (), strict=False):
                if value is not None and subscriber in self.kept.subscribers:
                    subscriber(value)

        self._send([Command("peek", key) for key in subscribers.values()]).add_done_callback(tell)

    def _restore(self, answer: asyncio.Future[list[Any] | None]) -> None:
        """Give the kept entries back to a server that has lost them."""
        if answer.result() == [None] and self.kept.entries:
            self.put(self._alive, b"")
            for key, value in list(self.kept.entries.items()):
                if key not in self._writes:
                    self._queue(Command("add", key, value))

    async def _exchange(self) -> bool:
        writes, reads = list(self._writes.values()), self._reads
        self._writes, self._reads, self._queued = {}, [], 0
        began = time.monotonic()
        try:
            forgotten, answers = await self._server.run(writes + [c for commands, _ in reads for c in commands])
        except Exception as error:
            self._failed(error, writes, reads)
            return False
        self._slow = self._slow + 1 if time.monotonic() - began > self.patience else 0
        self._cooling = self._slow >= _SLOW_BATCHES
        if self._complaint:
            self._complaint = ""
            log.warning(f"the store at {self._server.where} answers again")
        for _ in range(forgotten):
            self._server_forgot()
        each = iter(answers)
        for write, fallen in zip(writes, each, strict=False):
            if fallen:
                self._fallen.setdefault(write.key, []).extend(fallen)
        for commands, answer in reads:
            answer.set_result([self._noted(command, next(each)) for command in commands])
        return True

    def _noted(self, read: Command, value: Any) -> Any:
        """Bring the copy up to date with an answer, unless we have written the key since."""
        if read.verb in ("get", "peek") and read.key in self._writes:
            return self._read(read.key)
        if read.verb in ("get", "peek") and value is None and read.key.startswith(KEPT):
            return self._read(read.key)  # the server may have lost it
        if read.verb == "get":
            self._write(read.key, value)
        return value

    def _failed(self, error: Exception, writes: list[Command], reads: list[Read]) -> None:
        self._cooling = True
        for _, answer in reads + self._reads:
            answer.set_result(None)
        later = list(self._writes.values())
        self._writes, self._reads, self._queued = {}, [], 0
        # A timed-out batch may have run. That is harmless, as each write can be made twice.
        for write in writes + later:
            self._queue(write)
        if not self._complaint:
            self._complaint = self._server.explain(error)
            log.warning(f"guarding without the store at {self._server.where}: {self._complaint}")


def _size(write: Command) -> int:
    # The overhead also bounds the number of writes, and with it the time that one batch takes.
    return len(write.value) + 2000
