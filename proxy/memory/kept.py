"""The entries that hold a person's orders. They are written through to the state folder, which proxies may share."""

import asyncio
import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from cachetools import TLRUCache

from proxy.memory.database import Database

_SCHEMA = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL, written REAL NOT NULL)"
_SCHEMA += "; CREATE INDEX IF NOT EXISTS by_age ON entries (written)"
_DISK_SECONDS = 2
_POLL_SECONDS = 0.4

Subscriber = Callable[[bytes], None]
_Rows = dict[str, tuple[bytes, float]]


class Kept:
    def __init__(self, folder: Path | None, most_seconds: float) -> None:
        self.most_seconds = most_seconds
        self.subscribers: dict[Subscriber, str] = {}  # each is shown what another process writes under its key
        self._written = 0.0  # when the entry that is being added was written
        self.entries: TLRUCache[str, bytes] = TLRUCache(
            float("inf"), lambda *_: self._written + most_seconds, time.time
        )
        self._database = Database(folder, "orders", _SCHEMA)
        self._writing: asyncio.Future[bool] | None = None
        self._version: object = None  # of the file, when it was last read
        self._on_disk: _Rows = {}  # as last read
        self._newer: set[str] = set()  # the keys that we have written since the read under way began
        self._loaded = asyncio.Event()
        self._following = asyncio.create_task(self._follow())

    @property
    def problem(self) -> str | None:
        return self._database.problem

    async def load(self) -> None:
        if not self._loaded.is_set():
            await self._loaded.wait()

    def read(self, key: str) -> bytes | None:
        return self.entries.get(key)

    def write(self, key: str, value: bytes | None) -> None:
        if value == self.read(key):
            return
        now = time.time()
        self._set(key, value, now)

        def save(sql: sqlite3.Connection) -> None:
            sql.execute("DELETE FROM entries WHERE key = ? OR written < ?", (key, now - self.most_seconds))
            if value is not None:
                sql.execute("INSERT INTO entries VALUES (?, ?, ?)", (key, value, now))

        if self._database.path:
            self._newer.add(key)
            self._writing = self._database.write(save)

    async def saved(self) -> None:
        """Wait until all is on the disk, unless that hangs."""
        if self._writing:
            await asyncio.wait([self._writing], timeout=_DISK_SECONDS)

    async def close(self) -> None:
        self._following.cancel()
        self._loaded.set()
        await self._database.close()

    def _set(self, key: str, value: bytes | None, written: float) -> None:
        self.entries.pop(key, None)
        if value is not None:
            self._written = written
            self.entries[key] = value

    async def _follow(self) -> None:
        asyncio.get_running_loop().call_later(_DISK_SECONDS, self._loaded.set)
        while path := self._database.path:
            # Opening the file would make it, and most runs never need one.
            if await asyncio.to_thread(os.path.exists, path):
                self._newer.clear()
                if (rows := await self._database.read(self._read, None, 60)) is not None:
                    self._take(rows)
            self._loaded.set()
            await asyncio.sleep(_POLL_SECONDS)
        self._loaded.set()

    def _read(self, sql: sqlite3.Connection) -> _Rows | None:
        """None unless another process has written."""
        before, self._version = self._version, (sql, sql.execute("PRAGMA data_version").fetchone())
        if self._version == before:
            return None
        return {key: (value, written) for key, value, written in sql.execute("SELECT * FROM entries")}

    def _take(self, rows: _Rows) -> None:
        """Only what has changed in the file, which may lack writes of ours that failed."""
        for key in (rows.keys() | self._on_disk.keys()) - self._newer:
            if (row := rows.get(key)) != self._on_disk.get(key):
                self._set(key, *(row or (None, 0)))
                for subscriber in [subscriber for subscriber, watched in self.subscribers.items() if watched == key]:
                    if row:
                        subscriber(row[0])
        self._on_disk = rows
