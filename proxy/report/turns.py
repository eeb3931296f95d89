"""A conversation's events as the archive keeps them: a row for each reply, with the messages before it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import orjson

from proxy.conversation import Call, Event, Prompt, Step, Turn
from proxy.memory.records import Overview
from proxy.report import excerpts
from proxy.report.archive import TurnRow

_MOST_TURNS = 2000  # of a history that is seen for the first time
_MOST_STEPS = 200  # of one turn


class Numbered(NamedTuple):
    steps_before: int
    events: list[Event]


def numbered(overview: Overview, events: Sequence[Event], first: int = 0) -> dict[int, Numbered]:
    """By turn, from `first` on. Counted back from the overview, as a history may have lost its start."""
    turn, steps = overview.age, overview.steps
    found = {turn: Numbered(steps, [])}
    for event in reversed(events):
        if isinstance(event, Turn):
            if not event.steps and not event.text.strip():  # the breaker does not count these
                continue
            turn, steps = turn - 1, steps - len(event.steps)
            if turn < max(first, overview.age - _MOST_TURNS, 0):
                break
            found[turn] = Numbered(steps, [])
        found[turn].events.insert(0, event)
    return found


def row(overview: Overview, turn: int, part: Numbered) -> TurnRow:
    text = orjson.dumps([_packed(event) for event in part.events]).decode()
    return TurnRow(overview.id, turn, part.steps_before, overview.updated, text)


def kept(turn: Turn) -> Turn:
    steps = [
        Step(
            Call(excerpts.safe(step.call.name, 200), excerpts.kept(step.call.arguments), step.call.id),
            result=step.result and excerpts.kept(step.result),
        )
        for step in turn.steps[:_MOST_STEPS]
    ]
    return Turn(excerpts.kept(turn.text), steps, excerpts.safe(turn.reasoning[-1000:])[-200:])


def _packed(event: Event) -> list[object]:
    """Lists, and no names of fields, which a search would find everywhere."""
    if isinstance(event, Prompt):
        return [[excerpts.kept(part) for part in event.parts]]
    turn = kept(event)
    return [turn.text, turn.reasoning, [[step.call.name, step.call.arguments, step.result] for step in turn.steps]]


def events_in(rows: Iterable[TurnRow]) -> list[Event]:
    """Each event's `at` is its turn."""
    found: list[Event] = []
    for one in rows:
        for first, *rest in orjson.loads(one.events):
            steps = [Step(Call(name, arguments), result=result) for name, arguments, result in rest[1]] if rest else []
            found.append(Turn(first, steps, rest[0], one.turn) if rest else Prompt(first, one.turn))
    return found
