"""Fills the archive. A request only leaves an update: masking and writing follow in batches, off the event loop."""

import asyncio
import contextlib
import sqlite3
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import orjson
from cachetools import LRUCache

from proxy.config.policy import Policy
from proxy.config.settings import Settings
from proxy.conversation import Event, Prompt, Turn
from proxy.conversation.masking import mask
from proxy.conversation.text import digest
from proxy.detect import prompts
from proxy.memory import records
from proxy.memory.records import Overview, Remembered
from proxy.memory.request import signature
from proxy.memory.service import Memory
from proxy.report import excerpts, incidents, turns
from proxy.report.archive import Archive, Continuation, ConversationRow, IncidentRow, Rows
from proxy.report.incidents import Incident
from proxy.report.turns import Numbered
from proxy.report.view import ConversationView, policy_of

_BATCH_SECONDS = 1
_BATCH = 50  # streams get their turn after reading the orders of so many
_DISK_SECONDS = 5
_LONGEST_TASK = 64_000
# While the disk hangs, no more turns than this wait for it.
_MOST_WAITING = 20_000
# While it is full, so many rows of each kind are kept for another try.
_MOST_UNWRITTEN, _RETRY_SECONDS = 2000, 30
_SEARCHED = "conversation session parent_session model harness profile task rule action reason text".split()  # noqa: SIM905
_SHOWN_AS = {"refused": "stopped", "error": "stopped"}


@dataclass
class _Update:
    overview: Overview
    turns: dict[int, Numbered] = field(default_factory=dict)
    task: str = ""
    continuation: Continuation | None = None


class Archiver:
    def __init__(self, archive: Archive, memory: Memory, settings: Callable[[], Settings]) -> None:
        self._archive, self._memory, self._settings = archive, memory, settings
        self._updates: dict[str, _Update] = {}
        self._incidents: list[Incident] = []
        self._waiting, self._started = 0, time.time()
        self._ages: LRUCache[str, int] = LRUCache(10_000)  # how far each conversation has been noted
        self._due, self._urgent = asyncio.Event(), asyncio.Event()
        self._batch: asyncio.Task[None] | None = None  # one at a time, so updates merge while the disk is slow
        self._unwritten = Rows()
        self._retry: asyncio.TimerHandle | None = None
        self.failing = False  # whether the latest batch could not be written

    def note(self, overview: Overview, events: Sequence[Event] = ()) -> None:
        """`events` are the request's history. Only their news is held on to."""
        update = self._updates.setdefault(overview.id, _Update(overview))
        if overview.updated >= update.overview.updated:  # the judge reports on an earlier request
            update.overview = overview
        if events and overview.age and overview.started == overview.link.began:
            update.continuation = Continuation(overview.id, self._started, _endings_before(overview, events))
        if events and self._waiting < _MOST_WAITING:
            # The last turn that was noted gets its results only now.
            first = min(self._ages.get(overview.id, 0), overview.age - 1)
            found = turns.numbered(overview, events, first)
            if 0 in found and not update.task:
                update.task = _task_in(found[0].events, policy_of(overview, self._settings())[0])
            update.turns |= found
            self._waiting += len(found)
            self._ages[overview.id] = overview.age
        self._due.set()

    def incident(self, incident: Incident) -> None:
        if len(self._incidents) < _MOST_WAITING:
            self._incidents.append(incident)
        self._due.set()
        self._urgent.set()

    async def run(self) -> None:
        while True:
            await self._due.wait()
            timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._urgent.set)
            await self._urgent.wait()
            timer.cancel()
            await self.flush()

    async def close(self) -> None:
        if self.failing:
            self._due.set()
        await self.flush()
        await self._archive.database.close()

    async def flush(self) -> None:
        """Write all that has been noted. A disk that hangs holds nobody up for long."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_DISK_SECONDS):
                if self._batch:
                    await asyncio.shield(self._batch)
                if self._due.is_set() and (not self._batch or self._batch.done()):
                    self._batch = asyncio.create_task(self._write())
                if self._batch:
                    await asyncio.shield(self._batch)

    async def _write(self) -> None:
        self._due.clear()
        self._urgent.clear()
        updates, found, self._updates, self._incidents, self._waiting = self._updates, self._incidents, {}, [], 0
        overviews, limits = [update.overview for update in updates.values()], self._settings().limits
        remembered: list[Remembered] = []
        rows = self._unwritten

        def add() -> None:
            for one in remembered:
                _add(rows, one, updates[one.overview.id])

        def write(sql: sqlite3.Connection) -> None:
            try:
                self._archive.store(sql, rows, limits)
            except (ValueError, OverflowError, sqlite3.IntegrityError):
                self._unwritten = Rows()  # they would fail again, and take all later rows with them
                raise

        try:
            await asyncio.to_thread(rows.incidents.extend, map(_incident_row, found))
            for at in range(0, len(overviews), _BATCH):
                remembered += await self._memory.with_orders(overviews[at : at + _BATCH])
                await asyncio.sleep(0)
            await asyncio.to_thread(add)
        except Exception as error:
            self._archive.database.losses.add(type(error).__name__)
        self.failing = not await self._archive.database.write(write)
        self._unwritten = self._unwritten.latest(_MOST_UNWRITTEN) if self.failing else Rows()
        if self.failing and self._retry is None:
            self._retry = asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._try_again)

    def _try_again(self) -> None:
        self._retry = None
        self._due.set()


def _ending(overview: Overview, history: str, reply: Turn | None) -> str:
    return digest(overview.session, overview.model, history, signature(reply) if reply else "")


def _endings_before(overview: Overview, events: Sequence[Event]) -> str:
    """It follows a reply that was recorded, or one that a killed proxy did not record, or asks again for one."""
    shape, last = overview.link.shape, next((event for event in reversed(events) if isinstance(event, Turn)), None)
    endings = [_ending(overview, *end) for end in ((shape.before, last), (shape.before, None), (shape.whole, None))]
    return orjson.dumps(endings).decode()


def _task_in(events: Sequence[Event], policy: Policy) -> str:
    spoken = [event for event in events if isinstance(event, Prompt) and not prompts.is_hidden(event, policy)]
    return "\n\n".join(map(prompts.own_text, spoken))


def _add(rows: Rows, remembered: Remembered, update: _Update) -> None:
    view = masked(remembered)
    overview, flag, reply = view.overview, view.flag, view.overview.reply
    rows.turns += [turns.row(overview, turn, part) for turn, part in update.turns.items()]
    rows.continuations += [update.continuation] if update.continuation else []
    if update.task or overview.id not in rows.tasks:
        rows.tasks[overview.id] = excerpts.shown(excerpts.safe(update.task, _LONGEST_TASK) or overview.task)
    words = [overview.id, overview.session, overview.parent_session, overview.model, overview.harness, overview.profile]
    words += [view.failure or "", view.orders.stop_rule, *((flag.rule, flag.reason) if flag else ())]
    if reply:  # it joins the turns only with the next request
        words += [reply.text, *(_readable(step.call.name, step.call.arguments) for step in reply.steps)]
    outcomes = view.outcome_at(0), view.silent_from, view.outcome_at()
    # A first prompt alone does not tell one run from another.
    ending = _ending(overview, overview.link.shape.whole, remembered.overview.reply) if reply or overview.age else None
    rows.conversations[overview.id] = ConversationRow(
        overview.id, overview.session, overview.updated, *outcomes, " ".join(words), records.dumps(view), ending
    )


def masked(remembered: Remembered) -> ConversationView:
    """A copy that may be kept and shown."""
    overview, judgement = remembered.overview, remembered.judgement
    flag = overview.flag and replace(overview.flag, reason=mask(overview.flag.reason))
    reply = overview.reply and turns.kept(overview.reply)
    link = replace(overview.link, reply=reply, mentions=[], told=[], carried=replace(overview.link.carried, flag=flag))
    overview = replace(overview, link=link, task=mask(overview.task), failure=mask(overview.failure))
    return ConversationView(overview, remembered.orders, replace(judgement, reason=mask(judgement.reason)))


def _incident_row(incident: Incident) -> IncidentRow:
    get, action = incident.get, incident["action"]
    calls = [*get("refused", ()), *get("calls", ())]
    words = [get(name) or "" for name in _SEARCHED] + [_SHOWN_AS.get(action, "")]
    words += [f"{_readable(call['name'], call['arguments'])} {call.get('result') or ''}" for call in calls]
    names = incidents.key_of(incident), action, incident["conversation"], get("session") or ""
    line = orjson.dumps(incident).decode()
    return IncidentRow(*names, incidents.time_of(incident), get("turn"), " ".join(words), line, time.time())


def _readable(name: str, arguments: str) -> str:
    """A call without JSON's escapes, as a person would search for it."""
    with contextlib.suppress(ValueError):
        if isinstance(fields := orjson.loads(arguments), dict):
            arguments = " ".join(f"{key}={value}" for key, value in fields.items())
    return f"{name} {arguments}"
