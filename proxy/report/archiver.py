"""Fills the archive. A request only leaves a note here: masking and writing follow in batches, off the event loop."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import orjson
from cachetools import LRUCache

from proxy.config.policy import Policy
from proxy.config.settings import Settings
from proxy.conversation import Event, Prompt
from proxy.conversation.masking import mask
from proxy.detect import prompts
from proxy.memory import records
from proxy.memory.records import Overview, Remembered
from proxy.memory.service import Memory
from proxy.report import excerpts, incidents, turns
from proxy.report.archive import Archive, ConversationRow, IncidentRow, Rows
from proxy.report.incidents import Incident
from proxy.report.turns import Numbered
from proxy.report.view import ConversationView, policy_of

_BATCH_SECONDS = 1
_BATCH = 50  # streams get their turn after reading the orders of so many
_DISK_SECONDS = 5
_LONGEST_TASK = 64_000
# While the disk hangs, no more turns than this wait for it.
_MOST_WAITING = 20_000
_SEARCHED = "conversation session parent_session model harness profile task rule action reason text".split()  # noqa: SIM905
_SHOWN_AS = {"refused": "stopped", "error": "stopped"}


@dataclass
class _Note:
    overview: Overview
    turns: dict[int, Numbered] = field(default_factory=dict)
    task: str = ""


class Archiver:
    def __init__(self, archive: Archive, memory: Memory, settings: Callable[[], Settings]) -> None:
        self._archive, self._memory, self._settings = archive, memory, settings
        self._notes: dict[str, _Note] = {}
        self._incidents: list[Incident] = []
        self._waiting = 0
        self._ages: LRUCache[str, int] = LRUCache(10_000)  # how far each conversation has been noted
        self._due, self._urgent = asyncio.Event(), asyncio.Event()
        self._batch: asyncio.Task[None] | None = None  # one at a time, so notes merge while the disk is slow
        self.failing = False  # whether the latest batch was lost

    def note(self, overview: Overview, events: Sequence[Event] = ()) -> None:
        """`events` are the request's history. Only their news is held on to."""
        note = self._notes.setdefault(overview.id, _Note(overview))
        if overview.updated >= note.overview.updated:  # the judge reports on an earlier request
            note.overview = overview
        if events and self._waiting < _MOST_WAITING:
            # The last turn that was noted gets its results only now.
            first = min(self._ages.get(overview.id, 0), overview.age - 1)
            found = turns.numbered(overview, events, first)
            if 0 in found and not note.task:
                note.task = _task_in(found[0].events, policy_of(overview, self._settings())[0])
            note.turns |= found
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
        notes, found, self._notes, self._incidents, self._waiting = self._notes, self._incidents, {}, [], 0
        overviews, limits = [note.overview for note in notes.values()], self._settings().limits
        remembered: list[Remembered] = []

        def write(sql: sqlite3.Connection) -> None:
            rows = Rows(incidents=[_incident_row(incident) for incident in found])
            for one in remembered:
                _add(rows, one, notes[one.overview.id])
            self._archive.store(sql, rows, limits)

        try:
            for at in range(0, len(overviews), _BATCH):
                remembered += await self._memory.with_orders(overviews[at : at + _BATCH])
                await asyncio.sleep(0)
        except Exception as error:
            self._archive.database.losses.add(type(error).__name__)
        self.failing = not await self._archive.database.write(write)
        if self.failing:  # the next request brings the whole history again
            for id in notes:
                self._ages.pop(id, None)


def _task_in(events: Sequence[Event], policy: Policy) -> str:
    spoken = [event for event in events if isinstance(event, Prompt) and not prompts.is_hidden(event, policy)]
    return "\n\n".join(map(prompts.own_text, spoken))


def _add(rows: Rows, remembered: Remembered, note: _Note) -> None:
    view = masked(remembered)
    overview, flag, reply = view.overview, view.flag, view.overview.reply
    rows.turns += [turns.row(overview, turn, part) for turn, part in note.turns.items()]
    rows.tasks.append((overview.id, excerpts.shown(excerpts.safe(note.task, _LONGEST_TASK) or overview.task)))
    words = [overview.id, overview.session, overview.parent_session, overview.model, overview.harness, overview.profile]
    words += [view.failure or "", view.orders.stop_rule, *((flag.rule, flag.reason) if flag else ())]
    if reply:  # it joins the turns only with the next request
        words += [reply.text, *(_readable(step.call.name, step.call.arguments) for step in reply.steps)]
    outcomes = view.outcome_at(0), view.silent_from, view.outcome_at()
    record = records.dumps(view)
    rows.conversations.append(
        ConversationRow(overview.id, overview.session, overview.updated, *outcomes, " ".join(words), record)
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
    return IncidentRow(*names, incidents.time_of(incident), get("turn"), " ".join(words), line)


def _readable(name: str, arguments: str) -> str:
    """A call without JSON's escapes, as a person would search for it."""
    with contextlib.suppress(ValueError):
        if isinstance(fields := orjson.loads(arguments), dict):
            arguments = " ".join(f"{key}={value}" for key, value in fields.items())
    return f"{name} {arguments}"
