"""A conversation's events as they were first seen, shortened. Each request adds one page, with only what is new."""

import secrets
from collections.abc import Sequence

from proxy.conversation import Call, Event, Prompt, Step, Turn
from proxy.detect import clip
from proxy.memory import records, released
from proxy.memory.store import Store

_MOST_PAGES = 256
_MOST_EVENTS = 400  # on one page
_MOST_STEPS = 64  # of one turn
_Page = list[Turn | list[str]]  # a prompt is its parts


def shortened(turn: Turn) -> Turn:
    steps = [
        Step(
            Call(step.call.name[:200], clip(step.call.arguments), step.call.id[:200]),
            result=step.result and clip(step.result),
        )
        for step in turn.steps[-_MOST_STEPS:]
    ]
    return Turn(clip(turn.text), steps, turn.reasoning[-200:])


def page_of(events: Sequence[Event]) -> bytes:
    short = [shortened(e) if isinstance(e, Turn) else [*map(clip, e.parts)] for e in events[-_MOST_EVENTS:]]
    return records.dumps(short) if short else b""


def add(store: Store, pages: list[str], content: bytes) -> list[str]:
    """Returns the pages of the longer transcript. A fork shares those that it began with."""
    if not content:
        return pages
    page = secrets.token_hex(6)
    store.put(_key(page), content)
    pages = [*pages, page]
    for oldest in pages[:-_MOST_PAGES]:
        store.delete(_key(oldest))
    return pages[-_MOST_PAGES:]


async def fetch(store: Store, pages: list[str], *, peek: bool = False) -> list[tuple[str, bytes | None]]:
    values = await (store.peek if peek else store.get)(*map(_key, pages)) if pages else []
    return list(zip(pages, values, strict=True))


def events(fetched: list[tuple[str, bytes | None]], most: int) -> list[Event]:
    """The latest events, back to the first page that is lost."""
    found: list[Event] = []
    for page, raw in reversed(fetched):
        if raw is None or len(found) >= most:
            break
        if released.is_page(page):
            found[:0] = released.events(raw)
        else:
            found[:0] = [event if isinstance(event, Turn) else Prompt(event) for event in records.loads(_Page, raw)]
    return found[-most:]


def _key(page: str) -> str:
    return page if released.is_page(page) else f"page:{page}"
