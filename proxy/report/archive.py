"""What outlives a restart: conversations, their turns and incidents, in SQLite. The tables are a stored format."""

import asyncio
import json
import os
import sqlite3
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from proxy.config.settings import MB, Limits
from proxy.memory.database import Database
from proxy.report.search import Place, matching
from proxy.report.view import NEEDS_A_PERSON

SCHEMA = """
CREATE TABLE IF NOT EXISTS conversations (
    id TEXT PRIMARY KEY, session TEXT, updated REAL, outcome TEXT, until REAL, later TEXT, words TEXT, record BLOB,
    ending TEXT, dismissed REAL DEFAULT 0, continued_in TEXT);
CREATE INDEX IF NOT EXISTS conversations_by_time ON conversations (updated);
CREATE INDEX IF NOT EXISTS conversations_by_session ON conversations (session);
CREATE INDEX IF NOT EXISTS conversations_by_outcome ON conversations (later);
CREATE INDEX IF NOT EXISTS conversations_by_ending ON conversations (ending);
CREATE INDEX IF NOT EXISTS conversations_by_continuation ON conversations (continued_in) WHERE continued_in NOTNULL;
CREATE TABLE IF NOT EXISTS tasks (conversation TEXT PRIMARY KEY REFERENCES conversations ON DELETE CASCADE, task TEXT);
CREATE INDEX IF NOT EXISTS tasks_by_text ON tasks (task);
CREATE TABLE IF NOT EXISTS turns (
    conversation TEXT, turn INT, steps_before INT, updated REAL, evidence INT DEFAULT 0, events TEXT,
    PRIMARY KEY (conversation, turn));
CREATE INDEX IF NOT EXISTS turns_by_time ON turns (evidence, updated);
CREATE TABLE IF NOT EXISTS incidents (
    key TEXT, action TEXT, conversation TEXT, session TEXT, time REAL, turn INT, words TEXT, line TEXT,
    stored REAL, PRIMARY KEY (key, action));
CREATE INDEX IF NOT EXISTS incidents_by_age ON incidents (stored);
CREATE INDEX IF NOT EXISTS incidents_by_time ON incidents (time);
CREATE INDEX IF NOT EXISTS incidents_by_conversation ON incidents (conversation);
"""
_OUTCOME = "iif(continued_in NOTNULL, 'continued', iif(:now < until, outcome, later))"
_NEEDS = f"(later IN {NEEDS_A_PERSON} AND {_OUTCOME} IN {NEEDS_A_PERSON} AND dismissed < updated)"
# This many turns before an incident are its evidence. For room, other turns go at a twentieth of the age.
_EVIDENCE_TURNS, _LESSER_AGE = 50, 1 / 20
_MB_WITHOUT_A_FILE = 16
_SEARCH_SECONDS = 30
# Tasks that share a longer start than this would look alike in a list.
_SHARED_START = 30


class ConversationRow(NamedTuple):
    id: str
    session: str
    updated: float
    outcome: str
    until: float  # without a further request, `outcome` holds until then, and `later` from then on
    later: str
    words: str  # what a search finds it by
    record: bytes
    ending: str | None  # a digest of its latest request and reply


class Continuation(NamedTuple):
    """A conversation that this proxy first saw in mid-run, and which may go on from one before its start."""

    id: str
    proxy_started: float
    endings: str  # JSON: those that its history goes on from


class TurnRow(NamedTuple):
    conversation: str
    turn: int
    steps_before: int
    updated: float
    events: str  # JSON: the messages since the reply before, and the reply


class IncidentRow(NamedTuple):
    key: str
    action: str
    conversation: str
    session: str
    time: float
    turn: int | None
    words: str
    line: str
    stored: float  # its age counts from here, so that an old log can be read


@dataclass
class Rows:
    conversations: dict[str, ConversationRow] = field(default_factory=dict)
    tasks: dict[str, str] = field(default_factory=dict)
    continuations: list[Continuation] = field(default_factory=list)
    turns: list[TurnRow] = field(default_factory=list)
    incidents: list[IncidentRow] = field(default_factory=list)

    def latest(self, most: int) -> "Rows":
        conversations = dict([*self.conversations.items()][-most:])
        tasks = {id: self.tasks[id] for id in conversations}
        return Rows(conversations, tasks, self.continuations[-most:], self.turns[-most:], self.incidents[-most:])


@dataclass
class Listing:
    records: list[bytes] = field(default_factory=list)
    outcomes: dict[str, int] = field(default_factory=dict)
    needing: int = 0
    kept: int = 0  # whether they match or not


@dataclass
class Extras:
    """What the archive knows of a conversation, and memory does not."""

    dismissed: bool = False
    continued_in: str | None = None
    latest_incident: str | None = None
    earlier_parts: list[bytes] = field(default_factory=list)  # the records of those that it continues, oldest first


class Archive:
    def __init__(self, folder: Path | None) -> None:
        self.database = Database(folder, "archive", SCHEMA)

    def store(self, sql: sqlite3.Connection, rows: Rows, limits: Limits) -> None:
        """Runs in the database's thread. Workers write in any order, so the row with the later time wins."""
        sql.executemany(
            "INSERT INTO conversations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, NULL) ON CONFLICT DO UPDATE SET"
            " (session, updated, outcome, until, later, words, record, ending) = (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9),"
            " continued_in = iif(updated < ?3, NULL, continued_in) WHERE updated <= ?3",
            rows.conversations.values(),
        )
        sql.executemany(
            # Agents with one history are told apart by nothing, so each takes the place of one.
            "WITH earlier AS (SELECT id FROM conversations WHERE ending IN (SELECT value FROM json_each(?3))"
            " AND updated < ?2 AND continued_in ISNULL ORDER BY updated DESC LIMIT 1)"
            " UPDATE conversations SET continued_in = ?1 WHERE id IN earlier OR continued_in IN earlier",
            rows.continuations,
        )
        sql.executemany(
            "INSERT INTO tasks VALUES (?, ?) ON CONFLICT DO UPDATE SET task = ?2 WHERE length(task) < length(?2)",
            rows.tasks.items(),
        )
        sql.executemany(
            # An incident may be written before the turn that it is about.
            "INSERT INTO turns VALUES (?1, ?2, ?3, ?4, ?2 IN (SELECT turn FROM incidents WHERE conversation = ?1"
            " AND turn NOTNULL), ?5) ON CONFLICT DO UPDATE SET"
            " (steps_before, updated, events) = (?3, ?4, ?5) WHERE updated <= ?4",
            rows.turns,
        )
        sql.executemany("INSERT OR IGNORE INTO incidents VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows.incidents)
        sql.executemany(
            f"UPDATE turns SET evidence = 1 WHERE conversation = ? AND turn BETWEEN ?2 - {_EVIDENCE_TURNS} AND ?2",
            [(row.conversation, row.turn) for row in rows.incidents],
        )
        most_mb = limits.state_mb if self.database.path else min(limits.state_mb, _MB_WITHOUT_A_FILE)
        _trim(sql, most_mb * MB, limits.state_days * 86400)

    def dismiss(self, ids: Sequence[str]) -> asyncio.Future[bool]:
        """They need no person until something more happens in them."""
        change = "UPDATE conversations SET dismissed = updated WHERE id = ?"
        return self.database.write(lambda sql: sql.executemany(change, [[id] for id in ids]))

    async def conversations(self, search: str, outcome: str | None, since: float, limit: int) -> Listing:
        """Those that need a person, whatever their age; then those that run; then the latest."""
        places = (
            Place(f"{_OUTCOME} || ' ' || words"),
            Place("task", "tasks WHERE conversation = id"),
            Place("words", "incidents WHERE conversation = id"),
            Place("events", "turns WHERE conversation = id", is_json=True),
        )
        matches, values = matching(search, places)
        values |= {"now": time.time(), "since": since}
        matches += "" if search or outcome == "continued" else " AND continued_in ISNULL"
        query = (
            f"SELECT id, {_OUTCOME} AS now, {_NEEDS} AS needs FROM conversations"
            f" WHERE (updated >= :since OR {_NEEDS}) AND {matches} ORDER BY needs DESC, now = 'running' DESC,"
            # A running one has a new time with each request, and rows should not change places under the pointer.
            " iif(now = 'running', rowid, updated) DESC"
        )

        def find(sql: sqlite3.Connection) -> Listing:
            found = Listing(kept=sql.execute("SELECT count(*) FROM conversations").fetchone()[0])
            for id, now, needs in sql.execute(query, values):
                found.outcomes[now] = found.outcomes.get(now, 0) + 1
                found.needing += needs
                if outcome in (None, now) and len(found.records) < limit:
                    (record,) = sql.execute("SELECT record FROM conversations WHERE id = ?", [id]).fetchone()
                    found.records.append(record)
            return found

        return await self.database.read(find, Listing(), _SEARCH_SECONDS)

    async def named(self, name: str, limit: int) -> list[bytes]:
        """The records with this id or session id, the latest first."""
        query = (
            "SELECT record FROM conversations WHERE id = ?1 OR session = ?1 AND continued_in ISNULL"
            " ORDER BY updated DESC LIMIT ?2"
        )
        return [record for (record,) in await self._select(query, name, limit)] if name else []

    async def extras(self, ids: Sequence[str]) -> list[Extras]:
        own = (
            "SELECT dismissed >= updated, continued_in,"
            " (SELECT line FROM incidents WHERE conversation = id ORDER BY time DESC) FROM conversations WHERE id = ?"
        )
        parts = "SELECT record FROM conversations WHERE continued_in = ? ORDER BY updated"

        def find(sql: sqlite3.Connection) -> list[Extras]:
            found = [Extras(*sql.execute(own, [id]).fetchone() or ()) for id in ids]
            for id, extras in zip(ids, found, strict=True):
                extras.earlier_parts = [record for (record,) in sql.execute(parts, [id])]
            return found

        return await self.database.read(find, [Extras() for _ in ids])

    async def task(self, conversation: str) -> str | None:
        rows = await self._select("SELECT task FROM tasks WHERE conversation = ?", conversation)
        return rows[0][0] if rows else None

    async def distinctions(self, ids: Collection[str]) -> dict[str, str]:
        """For each task that begins like another, its words from where the two part."""
        query = (
            "SELECT conversation, task, (SELECT max(task) FROM tasks WHERE task < own.task),"
            " (SELECT min(task) FROM tasks WHERE task > own.task)"
            " FROM tasks AS own WHERE conversation IN (SELECT value FROM json_each(?))"
        )

        def find(sql: sqlite3.Connection) -> dict[str, str]:
            rows = sql.execute(query, [json.dumps(list(ids))])
            return {id: words for id, task, *nearest in rows if (words := _distinction(task, nearest))}

        return await self.database.read(find, {})

    async def turns(self, conversation: str, before: int, limit: int) -> list[TurnRow]:
        """The latest, oldest first."""
        query = (
            "SELECT conversation, turn, steps_before, updated, events FROM turns"
            " WHERE conversation = ? AND turn < ? ORDER BY turn DESC LIMIT ?"
        )
        return [TurnRow(*row) for row in reversed(await self._select(query, conversation, before, limit))]

    async def incidents(
        self, limit: int, *, search: str = "", name: str | None = None, key: str | None = None, since: float = 0
    ) -> tuple[list[str], int]:
        """The latest lines that match, and how many match in all. `name` is a conversation's id or a session's."""
        places = (Place("words"), Place("task", "tasks WHERE conversation = incidents.conversation"))
        matches, values = matching(search, places)
        values |= {"name": name, "key": key, "since": since, "limit": limit}
        where = f"FROM incidents WHERE time > :since AND {matches}"
        where += "" if name is None else " AND :name != '' AND :name IN (conversation, session)"
        where += "" if key is None else " AND key = :key"

        def find(sql: sqlite3.Connection) -> tuple[list[str], int]:
            lines = sql.execute(f"SELECT line {where} ORDER BY time DESC, rowid DESC LIMIT :limit", values)
            return [line for (line,) in lines], sql.execute(f"SELECT count(*) {where}", values).fetchone()[0]

        return await self.database.read(find, ([], 0), _SEARCH_SECONDS)

    async def _select(self, query: str, *values: object) -> list[Any]:
        return await self.database.read(lambda sql: sql.execute(query, values).fetchall(), [])


def _distinction(task: str, nearest: Sequence[str | None]) -> str:
    shared = max(len(os.path.commonprefix([task, other or ""])) for other in nearest)  # noqa: RUF071
    if shared <= _SHARED_START:
        return ""
    # A few words before the difference say what it is.
    start = max(shared - 20, _SHARED_START // 2)
    if spaces := [at for at in range(start, min(shared, len(task))) if task[at].isspace()]:
        start = spaces[0] + 1
    return " ".join(task[start : start + 120].split())


def _trim(sql: sqlite3.Connection, most_bytes: float, most_seconds: float) -> None:
    used = (
        "SELECT (page_count - freelist_count) * page_size"
        " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
    )
    now, age, lesser_age = time.time(), most_seconds, most_seconds
    while True:
        sql.execute("DELETE FROM turns WHERE evidence = 0 AND updated < ?", [now - lesser_age])
        sql.execute("DELETE FROM turns WHERE evidence = 1 AND updated < ?", [now - age])
        sql.execute("DELETE FROM incidents WHERE stored < ?", [now - age])
        sql.execute("DELETE FROM conversations WHERE updated < ?", [now - age])
        if sql.execute(used).fetchone()[0] <= most_bytes or age < 0.001:
            return
        lesser_age *= 0.9
        age = min(most_seconds, lesser_age / _LESSER_AGE)
