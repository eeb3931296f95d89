"""Builds a session from messages, for the formats that are not a request body."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from proxy import detect
from proxy.conversation import ELSEWHERE, Call, Conversation, Event, Prompt, Step, Turn
from proxy.dialects.history import call_of, parts_of, text_of
from proxy.sessions.session import Cost, Session

# Past this many characters of results, a long one is kept only as far as the rules read it.
_MOST_WHOLE = 16 << 20


def unix_time(saved: Any) -> float | None:
    """From ISO 8601 or from seconds. A time that cannot be read is no reason to lose its message."""
    try:
        return (datetime.fromisoformat(saved) if isinstance(saved, str) else datetime.fromtimestamp(saved)).timestamp()
    except (ValueError, TypeError, OverflowError, OSError):
        return None


def token_count(*counts: Any) -> int | None:
    return sum(count for count in counts if type(count) is int) or None


def prompt_of(content: Any, *, by_person: bool = True) -> Prompt:
    """What a session marks as the harness's own goes into the tag by which the rules know that."""
    if by_person:
        return Prompt(parts_of(content))
    return Prompt([f"<system-reminder>{text_of(content).replace('</system-reminder>', '')}</system-reminder>"])


@dataclass(slots=True, eq=False)
class Entry:
    event: Event
    cost: Cost


class History:
    def __init__(self, harness: str, id: Any) -> None:
        self.harness, self.id = harness, id
        self.model = self.project = self.system = ""
        self.entries: list[Entry] = []
        # What a format sets before it adds a message: when it was saved, and its index if the format is a list.
        self.time: Any = None
        self.at = ELSEWHERE
        self._replies: dict[Any, SavedReply] = {}
        self._waiting: dict[str, list[tuple[Step, Cost]]] = {}
        self._kept = 0

    def prompt(self, content: Any, *, by_person: bool = True) -> Entry:
        return self._add(prompt_of(content, by_person=by_person))

    def reply(self, id: Any = None) -> "SavedReply":
        """A new reply, or the one with this id, since some formats save a reply in pieces."""
        if id in self._replies:
            return self._replies[id]
        turn = Turn("", [])
        reply = SavedReply(self._add(turn), turn, self._waiting)
        if id is not None:
            self._replies[id] = reply
        return reply

    def result(self, call_id: Any, content: Any) -> None:
        """Answers a call of the latest reply that used this id: local servers use the same ones again."""
        if not (waiting := self._waiting.get(str(call_id or ""))):
            return
        step, cost = waiting.pop(0)
        text = text_of(content)
        step.result = text if self._kept < _MOST_WHOLE else detect.clip(text)
        self._kept += len(text)
        cost.ended = unix_time(self.time) or cost.ended

    def session(self, entries: Iterable[Entry] | None = None) -> Session:
        """Of all entries, or of one branch. Messages without an index get the one they would have in a chat request."""
        chosen = list(self.entries if entries is None else entries)
        count = 0
        for event in (entry.event for entry in chosen):
            event.at = count if event.at == ELSEWHERE else event.at
            count += 1
            if isinstance(event, Turn):
                event.end = event.at + 1
                count += sum(step.result is not None for step in event.steps)
        conversation = Conversation([entry.event for entry in chosen], self.system)
        costs = [entry.cost for entry in chosen]
        return Session(self.id, str(self.model), conversation, self.harness, str(self.project), costs)

    def _add(self, event: Event) -> Entry:
        event.at = self.at
        self.entries.append(entry := Entry(event, Cost(unix_time(self.time))))
        return entry


@dataclass(slots=True)
class SavedReply:
    entry: Entry
    turn: Turn
    _waiting: dict[str, list[tuple[Step, Cost]]]

    def say(self, text: str) -> None:
        self.turn.text = "\n\n".join(filter(None, (self.turn.text, text)))

    def think(self, text: str) -> None:
        self.turn.reasoning += text

    def call(self, name: Any, arguments: Any, id: Any) -> None:
        self.add(call_of(name, arguments, id))

    def add(self, call: Call) -> None:
        self.turn.steps.append(step := Step(call))
        cost = self.entry.cost
        self._waiting[call.id] = [*(own for own in self._waiting.get(call.id, ()) if own[1] is cost), (step, cost)]

    def used(self, *tokens: Any) -> None:
        self.entry.cost.tokens = token_count(*tokens) or self.entry.cost.tokens
