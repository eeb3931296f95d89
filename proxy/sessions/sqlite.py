"""Opens a harness's database, which may be in use, without changing it."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

_MAGIC = b"SQLite format 3\0"
_WAL = b"\2"  # the header's write version


def _header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(19)


def is_database(path: Path) -> bool:
    return path.is_file() and _header(path).startswith(_MAGIC)  # a pipe can be read only once


@contextlib.contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    path = path.resolve()
    # With no write-ahead log beside it, nobody has it open, and even a reader would leave two new files there.
    at_rest = _header(path).endswith(_WAL) and not Path(f"{path}-wal").exists()
    uri = f"{path.as_uri()}?{'immutable=1' if at_rest else 'mode=ro'}"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
        database.row_factory = sqlite3.Row
        database.text_factory = lambda raw: raw.decode(errors="replace")
        database.execute("BEGIN")  # one snapshot for all queries
        yield database


def tables(database: sqlite3.Connection) -> set[str]:
    return {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
