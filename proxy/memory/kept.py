"""The entries that hold a person's orders. They are read from the state folder once, and written through to it."""

import asyncio
import os
import sqlite3
import time
from pathlib import Path

from cachetools import TLRUCache

from proxy.memory.database import Database

_SCHEMA = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, value BLOB NOT NULL, written REAL NOT NULL)"
_DISK_SECONDS = 2


class Kept:
    def __init__(self, folder: Path | None, most_seconds: float) -> None:
        self.most_seconds = most_seconds
        self._written = 0.0  # when the entry that is being added was written
        self.entries: TLRUCache[str, bytes] = TLRUCache(
            float("inf"), lambda *_: self._written + most_seconds, time.time
        )
        self._database = Database(folder, "orders", _SCHEMA)
        self._loading = asyncio.create_task(self._load())
        self._writing: asyncio.Future[bool] | None = None

    @property
    def problem(self) -> str | None:
        return self._database.problem

    async def load(self) -> None:
        if not self._loading.done():
            await asyncio.shield(self._loading)

    def write(self, key: str, value: bytes | None) -> None:
        if value == self.entries.get(key):
            return
        now = self._written = time.time()
        if value is None:
            del self.entries[key]
        else:
            self.entries[key] = value

        def save(sql: sqlite3.Connection) -> None:
            sql.execute("DELETE FROM entries WHERE key = ?", (key,))
            if value is not None:
                sql.execute("INSERT INTO entries VALUES (?, ?, ?)", (key, value, now))

        if self._database.path:
            self._writing = self._database.write(save)

    async def saved(self) -> None:
        """Wait until all is on the disk, unless that hangs."""
        if self._writing:
            await asyncio.wait([self._writing], timeout=_DISK_SECONDS)

    async def close(self) -> None:
        await self.load()
        await self._database.close()

    async def _load(self) -> None:
        def read(sql: sqlite3.Connection) -> list[tuple[str, bytes, float]]:
            sql.execute("DELETE FROM entries WHERE written < ?", (time.time() - self.most_seconds,))
            return sql.execute("SELECT key, value, written FROM entries").fetchall()

        if self._database.path is None or not await asyncio.to_thread(os.path.exists, self._database.path):
            return
        rows: list[tuple[str, bytes, float]] = await self._database.read(read, [], _DISK_SECONDS)
        for key, value, written in rows:
            self._written = written
            self.entries[key] = value
