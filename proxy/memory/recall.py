"""Finds the conversation that a request belongs to. In doubt it is new."""

import secrets
import time
from dataclasses import dataclass, field
from enum import Enum, auto

from proxy.breaker.breaker import Orders
from proxy.conversation import Turn
from proxy.memory import erased, records
from proxy.memory.landmarks import Landmarks
from proxy.memory.records import Card, Past
from proxy.memory.store import Store

CONTESTED = b"*"


class _Clue(Enum):
    CALLS = auto()  # the request has a call that the conversation made
    SUMMARY = auto()  # it has a summary, and the summary's words, the first prompt or the session fit
    ADDITION = auto()  # it has the session's first prompt and one more, which may be a summary in unknown words


@dataclass
class Recalled:
    card: Card = field(default_factory=lambda: Card(secrets.token_hex(6), started=time.time()))
    past: Past = field(default_factory=Past)
    orders: Orders = field(default_factory=Orders)
    known: bool = False


async def recall(store: Store, marks: Landmarks, previous_response: str | None, *, aside: bool) -> Recalled:
    """For an `aside`, such as a request for a summary, only the conversation's card is wanted."""
    if previous_response or marks.has_turns:
        key = marks.key("response", previous_response) if previous_response else marks.segment(marks.first)
        (link,) = await store.get(key)
        if link:
            found = await _follow(store, marks, *link.decode().split(" "))
            again = not aside and erased.again(marks, found.card)
            return await _after_compaction(store, marks, found.card, _Clue.SUMMARY) if again else found
    clues = {} if previous_response else _clues(marks)
    for clue, owner in zip(clues.values(), await store.get(*clues) if clues else (), strict=True):
        if owner and owner != CONTESTED and (raw := (await store.get(records.card_key(owner.decode())))[0]):
            card = Card.loads(raw)
            if found_by_clue := Recalled(card, known=True) if aside else await _by_clue(store, marks, card, clue):
                return found_by_clue
    return Recalled()


def _clues(marks: Landmarks) -> dict[str, _Clue]:
    """Keys that may name the conversation, the most telling first."""
    events = marks.conversation.events
    clues = {key: _Clue.CALLS for turn in events[:-9:-1] if isinstance(turn, Turn) for key in marks.calls(turn)}
    if marks.summary_at is not None:
        opening = "\n".join(event.text for event in events[: len(marks.prompts) + 1])
        clues |= dict.fromkeys(marks.lines(opening, 24) + marks.names(), _Clue.SUMMARY)
    elif len(marks.spoken) > 1:
        clues |= dict.fromkeys(marks.lines(marks.spoken[-1].text, 24), _Clue.SUMMARY)
        clues |= dict.fromkeys(marks.names()[:1] if marks.caller.session else (), _Clue.ADDITION)
    return clues


async def _by_clue(store: Store, marks: Landmarks, card: Card, clue: _Clue) -> Recalled | None:
    if clue is _Clue.ADDITION and not card.lone_prompt:
        return None  # another task that shares a preamble
    if erased.anything(marks, card):
        found = await _after_compaction(store, marks, card, clue)
        return found if found.known else None
    # A retry, or the harness has reworded the prompt. Without a summary or a session it may be a fork.
    return await _follow(store, marks, card.id, card.past) if clue is not _Clue.CALLS or marks.caller.session else None


async def _after_compaction(store: Store, marks: Landmarks, card: Card, clue: _Clue) -> Recalled:
    (recent,) = await store.get(records.recent_key(card.id))
    past = recent and erased.past(marks, card, Past.loads(recent), needs_overlap=clue is _Clue.CALLS)
    if not past:
        return Recalled()
    store.delete(card.past)
    key = f"past:{secrets.token_hex(12)}"
    store.put(key, past.dumps())
    found = await _follow(store, marks, card.id, key)
    found.past = past
    return found


async def _follow(store: Store, marks: Landmarks, conversation: str, past_key: str) -> Recalled:
    card, orders, past = await store.get(records.card_key(conversation), records.orders_key(conversation), past_key)
    found = Recalled(Card.loads(card) if card else Card(conversation, started=time.time()), known=True)
    found.card.past, found.orders = past_key, records.load_orders(orders)
    if past:
        found.past = Past.loads(past)
        for turn in found.past.events[-1:]:
            for step in turn.steps if isinstance(turn, Turn) else ():
                step.result = marks.conversation.loose_results.get(step.call.id, step.result)
    return found
