"""Some frameworks tell a parent only that a tool failed. If we stopped a child with that task, we know why."""

import contextlib
import time
from dataclasses import replace

import orjson

from proxy.config import harnesses
from proxy.conversation import Event, Step, Turn
from proxy.conversation.notes import STOPPED
from proxy.conversation.text import digest
from proxy.detect import prompts
from proxy.memory.request import KeyedRequest
from proxy.memory.store import Store

_MOST_STEPS = 16


def note(store: Store, request: KeyedRequest) -> None:
    if request.spoken:
        store.put(_key(request, prompts.own_text(request.spoken[0])), b"%f" % time.time())


async def children(store: Store, request: KeyedRequest, since: float) -> list[Step]:
    """The last turn's steps whose sub-agent has been stopped since that time."""
    found = []
    for step in request.last.steps[:_MOST_STEPS] if request.last else ():
        if step.result and step.result.startswith(harnesses.BARE_ERRORS):
            times = await store.get(*(_key(request, task) for task in _texts(step)))
            found += [step] if any(float(when) >= since for when in times if when) else []
    return found


def marked(events: list[Event], steps: list[Step]) -> list[Event]:
    """For the breaker's eyes only, those steps' results say so."""

    def mark(step: Step) -> Step:
        return replace(step, result=f"{step.result}\n{STOPPED}sub-agent).") if step in steps else step

    return [replace(event, steps=[*map(mark, event.steps)]) if isinstance(event, Turn) else event for event in events]


def _texts(step: Step) -> list[str]:
    with contextlib.suppress(orjson.JSONDecodeError, AttributeError):
        return [value for value in orjson.loads(step.call.arguments).values() if isinstance(value, str)][:_MOST_STEPS]
    return []


def _key(request: KeyedRequest, task: str) -> str:
    return f"stopped:{digest(request.caller.scope, task.strip())}"
