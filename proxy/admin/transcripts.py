"""A conversation's lines and its strip. Marking steps takes the detector, so this work is rationed."""

import asyncio
import time
from collections.abc import Hashable, Sequence
from dataclasses import replace

from cachetools import LRUCache

from proxy.admin.backend import Backend
from proxy.config.policy import Policy
from proxy.conversation import Event, Prompt
from proxy.memory.records import Overview
from proxy.report import excerpts, outline, turns
from proxy.report.archive import TurnRow
from proxy.report.outline import Line
from proxy.report.view import policy_of

PAGE = 200  # steps
# A step is new or a repeat by what came before it, so this many turns more are read than are shown.
_CONTEXT = 40
_STRIP = 40
# What one listing may spend on strips. The rest keep their old one, or have none, until a later listing.
_STRIP_SECONDS = 0.15


class Transcripts:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._strips: LRUCache[str, tuple[Hashable, float, str]] = LRUCache(1000)  # with its version and its time
        self._alone = asyncio.Lock()

    async def page(self, overview: Overview, before: int | None = None, most: int = PAGE) -> tuple[list[Line], bool]:
        """The last `most` steps before a turn, with the messages among them, and whether earlier ones are kept."""
        backend, end = self._backend, overview.age + 1 if before is None else min(before, overview.age + 1)
        policy = policy_of(overview, backend.settings)[0]
        # One at a time and in a thread, so that streams run in between however many pages are open.
        async with self._alone:
            await backend.archiver.flush()
            rows = await backend.archive.turns(overview.id, end, most + _CONTEXT)
            # Memory has what another replica or worker served, or a full disk lost.
            complete = rows and rows[-1].turn == end - 1 and len(rows) == min(end, most + _CONTEXT)
            recent = [] if complete else await backend.memory.events(overview)
            return await asyncio.to_thread(_page, overview, policy, rows, recent, end, most)

    async def strips(self, overviews: Sequence[Overview]) -> list[str | None]:
        until = time.monotonic() + _STRIP_SECONDS
        for overview in sorted(overviews, key=lambda one: self._strips.get(one.id, (None, 0))[1]):
            version = overview.age, overview.steps, overview.state, overview.reply is None
            if time.monotonic() < until and self._strips.get(overview.id, [None])[0] != version:
                lines, _ = await self.page(overview, most=_STRIP + 1)
                self._strips[overview.id] = version, time.monotonic(), strip(lines)
        return [known[2] if (known := self._strips.get(overview.id)) else None for overview in overviews]


def strip(lines: Sequence[Line]) -> str:
    return "".join(map(_letter, lines))[-_STRIP:]


def _letter(line: Line) -> str:
    if line.kind != "step":
        return "x" if line.kind == "refusal" else ""
    return "" if line.result is None else "n" if line.new else "o" if line.like is None else "r"


def _page(
    overview: Overview, policy: Policy, kept: list[TurnRow], recent: list[Event], end: int, most: int
) -> tuple[list[Line], bool]:
    by_turn = {row.turn: row for row in kept}
    for turn, part in turns.numbered(overview, recent, end - most - _CONTEXT).items():
        if turn < end and turn not in by_turn:
            by_turn[turn] = turns.row(overview, turn, part)
    rows: list[TurnRow] = []
    last = max(by_turn, default=end - 1)
    while row := by_turn.get(last - len(rows)):  # back to the first gap
        rows.append(row)
    events = turns.events_in(reversed(rows))
    if last == overview.age and (reply := overview.reply) and (reply.steps or reply.text.strip()):
        # The next request may have come since we read the overview, and then its turn holds the reply already.
        events = [event for event in events if event.at < overview.age or isinstance(event, Prompt)]
        events.append(replace(turns.kept(reply), at=overview.age))
    lines = outline.lines(events, policy, rows[-1].steps_before if rows else overview.steps)
    steps = [line for line in lines if line.kind == "step"]
    first = max(last - most, min(steps[-most - 1].at + 1, steps[-1].at) if len(steps) > most else 0)
    return [_shown(line) for line in lines if line.at >= first], bool(rows) and rows[-1].turn < first


def _shown(line: Line) -> Line:
    text, arguments = excerpts.shown(line.text), excerpts.shown(line.arguments)
    return replace(line, text=text, arguments=arguments, result=line.result and excerpts.shown(line.result))
