"""One SQLite file in the state folder. Its work runs in a thread of its own, and no failure reaches the caller."""

import asyncio
import logging
import os
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

log = logging.getLogger("loopbreak")
T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]

# Other workers and proxies use the same file. This is how long we wait for their writes.
_LOCK_SECONDS = 5
# A hung disk must not fill the memory with writes that wait for it.
_MOST_WAITING = 1000
# Between two tries to open a file that could not be opened.
_REOPEN_SECONDS = 10


class Losses:
    """Counts the records that did not reach one place, so that the person can be told in the morning."""

    def __init__(self, where: object) -> None:
        self._where = where
        self._count = 0
        self._cause = ""
        self.problem: str | None = None

    def add(self, error: BaseException | str) -> None:
        cause = cause_of(error)
        self._count += 1
        writes = "1 write" if self._count == 1 else f"{self._count} writes"
        self.problem = f"{writes} to {self._where} failed, the latest on {time.strftime('%b %d at %H:%M')}: {cause}."
        if cause != self._cause:
            log.error(f"cannot write to {self._where}: {cause}")
        self._cause = cause


def cause_of(error: BaseException | str) -> str:
    return getattr(error, "strerror", None) or str(error)


class Database:
    """`schema` is run at each opening, so it says IF NOT EXISTS. Without a folder, all is kept in memory.

    Work is done in the order of the calls, so a read sees every earlier write. Nothing is opened until it is needed.
    """

    def __init__(self, folder: Path | None, name: str, schema: str) -> None:
        self.path = folder / f"{name}.sqlite3" if folder else None
        self._schema = schema
        self._connection: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, f"loopbreak-{name}")
        self._waiting: set[asyncio.Future[bool]] = set()
        self._unopened: str | None = None
        self._reopen_at = 0.0
        self.losses = Losses(self.path or name)

    @property
    def problem(self) -> str | None:
        """Why records are being lost, or were, as a sentence."""
        return self._unopened or self.losses.problem

    def write(self, work: Work[object]) -> asyncio.Future[bool]:
        """Start one transaction. Nobody needs to await the result, which says whether it was committed."""
        loop = asyncio.get_running_loop()
        if len(self._waiting) >= _MOST_WAITING:
            self.losses.add("earlier writes have not finished")
            refused: asyncio.Future[bool] = loop.create_future()
            refused.set_result(False)
            return refused
        done = loop.run_in_executor(self._thread, self._write, work)
        self._waiting.add(done)
        done.add_done_callback(self._waiting.discard)
        return asyncio.shield(done)  # a caller that stops waiting does not take the write back

    async def read(self, work: Work[T], default: T, seconds: float = 10) -> T:
        """Gives `default` if the file cannot be read, or not in time."""
        try:
            async with asyncio.timeout(seconds):
                return await asyncio.get_running_loop().run_in_executor(self._thread, lambda: work(self._open()))
        except (TimeoutError, sqlite3.Error) as error:
            log.error(f"cannot read {self.path}: {str(error) or 'the disk does not answer'}")
            return default

    async def close(self) -> None:
        """Finish the writes that wait, unless the disk hangs."""
        closed = asyncio.get_running_loop().run_in_executor(self._thread, self._close)
        await asyncio.wait([closed], timeout=_LOCK_SECONDS)

    def _write(self, work: Work[object]) -> bool:
        try:
            with self._open() as connection:
                # Takes the lock first, so that what `work` reads still holds when it writes.
                connection.execute("BEGIN IMMEDIATE")
                work(connection)
        except Exception as error:
            self.losses.add(error)
            return False
        return True

    def _open(self) -> sqlite3.Connection:
        if self.path and not self._unopened and not os.path.exists(self.path):
            self._close()  # somebody has deleted the file, and what we wrote to it now would be seen by nobody
        if self._connection is None or (self._unopened and time.monotonic() >= self._reopen_at):
            try:
                self._connection, self._unopened = _connect(self.path, self._schema, self._connection), None
            except (OSError, sqlite3.Error) as error:
                problem = (
                    f"Cannot open {self.path}: {cause_of(error)}. Until it opens, earlier records are not shown,"
                    " and a restart loses new ones. Mend that, or set state_dir."
                )
                if problem != self._unopened:
                    log.error(problem)
                self._unopened, self._reopen_at = problem, time.monotonic() + _REOPEN_SECONDS
                self._connection = self._connection or _connect(None, self._schema)
        return self._connection

    def _close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def _connect(path: Path | None, schema: str, substitute: sqlite3.Connection | None = None) -> sqlite3.Connection:
    """`substitute` has stood in for the file so far. Its rows are taken over, and it is closed."""
    if path:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # SQLite gives its journals the file's mode. Closing a file that this process has open would drop its locks.
        if not path.exists():
            path.touch(mode=0o600)
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        connection = sqlite3.connect(path or ":memory:", _LOCK_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            connection.executescript(
                "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                f"PRAGMA journal_size_limit = 1000000; PRAGMA foreign_keys = ON; {schema}"
            )
            if substitute:
                _copy(substitute, connection)
                substitute.close()
        except sqlite3.Error as error:
            connection.close()
            # SQLite does not wait for another process that is switching a new file to WAL.
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
        else:
            connection.create_function("casefold", 1, str.casefold, deterministic=True)  # its own knows ASCII only
            return connection


def _copy(source: sqlite3.Connection, target: sqlite3.Connection) -> None:
    with target:
        target.execute("BEGIN IMMEDIATE")
        for (table,) in source.execute("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid"):
            rows = source.execute(f"SELECT * FROM {table}")
            target.executemany(f"REPLACE INTO {table} VALUES ({', '.join('?' for _ in rows.description)})", rows)
