"""A conversation's lines and its strip. Marking steps takes the detector, so this work is rationed."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Hashable, Sequence

from proxy.admin.conversations import Entry
from proxy.config.policy import Policy
from proxy.conversation import Event, Turn
from proxy.memory.records import Overview
from proxy.report import outline
from proxy.report.outline import Line
from proxy.server.services import Services

_MOST_STEPS = 200
_STRIP = 40
_KEPT_STRIPS = 1000
# What one listing may spend on strips. The rest keep their old one, or have none, until a later listing.
_STRIP_SECONDS = 0.05


class Transcripts:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._strips: OrderedDict[str, tuple[Hashable, str]] = OrderedDict()  # the least recently made first
        self._alone = asyncio.Lock()

    async def lines(self, entry: Entry) -> list[Line]:
        card, policy = entry.card, entry.policy(self._services.settings)[0]
        # One at a time and in a thread, so that streams run in between however many pages are open.
        async with self._alone:
            recent = await self._services.memory.events(card)
            lines = await asyncio.to_thread(_lines, card, recent, policy)
        self._strips.pop(card.id, None)
        self._strips[card.id] = (_version(card), strip(lines))
        if len(self._strips) > _KEPT_STRIPS:
            self._strips.popitem(last=False)
        return lines

    async def strips(self, entries: Sequence[Entry]) -> list[str | None]:
        until = time.monotonic() + _STRIP_SECONDS
        ages = {id: age for age, id in enumerate(self._strips)}
        for entry in sorted(entries, key=lambda entry: (not entry.live, ages.get(entry.card.id, -1))):
            known = self._strips.get(entry.card.id)
            if time.monotonic() < until and not (known and known[0] == _version(entry.card)):
                await self.lines(entry)
        return [known[1] if (known := self._strips.get(entry.card.id)) else None for entry in entries]


def strip(lines: Sequence[Line]) -> str:
    return "".join(map(_letter, lines))[-_STRIP:]


def _letter(line: Line) -> str:
    if line.kind != "step":
        return "x" if line.kind == "refusal" else ""
    return "" if line.result is None else "n" if line.new else "o" if line.like is None else "r"


def _version(card: Overview) -> Hashable:
    return card.age, card.steps, card.state, card.reply is None


def _lines(card: Overview, recent: list[Event], policy: Policy) -> list[Line]:
    turns, steps = card.age - sum(isinstance(event, Turn) for event in recent), card.steps - sum(map(_steps, recent))
    events = recent + ([card.reply] if card.reply else [])
    for event in events:
        event.at = turns
        turns += isinstance(event, Turn)
    left = sum(map(_steps, events))
    while left > _MOST_STEPS:
        dropped = _steps(events.pop(0))
        left, steps = left - dropped, steps + dropped
    return outline.lines(events, policy, steps)


def _steps(event: Event) -> int:
    return len(event.steps) if isinstance(event, Turn) else 0
