"""Finds the conversation that a request belongs to, and what a compaction has erased of it. In doubt it is new."""

import secrets
import time
from dataclasses import dataclass, field

from proxy import prompts
from proxy.breaker.guard import Orders
from proxy.conversation import Event, Prompt, Turn
from proxy.memory import records
from proxy.memory.landmarks import Landmarks, signature
from proxy.memory.records import Card, Past
from proxy.memory.store import Store
from proxy.text import digest

CONTESTED = b"*"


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
            if aside or not _compacted_again(marks, found.card):
                return found
            return await _carry(store, marks, found.card.id, summarised=True, aside=False)
    if previous_response:
        return Recalled()
    turns = [event for event in marks.conversation.events[-8:] if isinstance(event, Turn)]
    by_calls = [key for turn in reversed(turns) for key in marks.calls(turn)]
    by_summary = [] if aside else _summary_clues(marks)
    clues = by_calls + by_summary
    for clue, owner in zip(clues, await store.get(*clues) if clues else (), strict=True):
        if owner and owner != CONTESTED:
            return await _carry(store, marks, owner.decode(), summarised=clue not in by_calls, aside=aside)
    return Recalled()


def _compacted_again(marks: Landmarks, card: Card) -> bool:
    """A loop can get the very same summary twice. Then only the history's length tells."""
    events = marks.conversation.events
    shrank = len(events) < card.length and marks.summary_at is not None
    return shrank and not any(isinstance(event, Turn) and event.steps for event in events)


def _summary_clues(marks: Landmarks) -> list[str]:
    if marks.summary_at is not None:
        texts = [event.text for event in marks.conversation.events[: len(marks.prompts) + 1]]
        return marks.lines("\n".join(texts), 24) + marks.names()
    if len(marks.spoken) > 1:
        # The prompt and one more message may be a summary in words that we do not know.
        return marks.lines(marks.spoken[-1].text, 24) + (marks.names()[:1] if marks.caller.session else [])
    return []


async def _follow(store: Store, marks: Landmarks, conversation: str, past_key: str) -> Recalled:
    card, orders, past = await store.get(records.card_key(conversation), records.orders_key(conversation), past_key)
    found = Recalled(Card.loads(card) if card else Card(conversation, started=time.time()), known=True)
    found.card.past, found.orders = past_key, records.load_orders(orders)
    if past:
        found.past = Past.loads(past)
        loose = marks.conversation.loose_results
        for turn in found.past.events[-1:] if loose else ():
            for step in turn.steps if isinstance(turn, Turn) else ():
                step.result = loose.get(step.call.id, step.result)
    return found


async def _carry(store: Store, marks: Landmarks, conversation: str, *, summarised: bool, aside: bool) -> Recalled:
    raw_card, raw_recent = await store.get(records.card_key(conversation), records.recent_key(conversation))
    if not raw_card or not raw_recent:
        return Recalled()
    card = Card.loads(raw_card)
    if aside:
        return Recalled(card, known=True)
    if marks.summary_at is None and summarised and marks.head == card.head:
        return Recalled()  # the same task once more
    if marks.first == card.first and (marks.has_turns or marks.head == card.head) and not _compacted_again(marks, card):
        # Nothing was erased since: this is a retry, or the harness has reworded the prompt.
        same = summarised or marks.caller.session
        return await _follow(store, marks, conversation, card.past) if same else Recalled()

    past = Past.loads(raw_recent)
    past.events += [records.unpack(card.reply)] if card.reply else []
    if _compacted_again(marks, card) or not _join_on_turns(past, marks.conversation.events):
        if not summarised:
            return Recalled()
        past.skip = _old_events(marks, card)
    if marks.summary_at is not None and past.skip > marks.summary_at:
        past.events.append(marks.prompts[marks.summary_at])
    store.delete(card.past)
    key = f"past:{secrets.token_hex(12)}"
    store.put(key, past.dumps())
    found = await _follow(store, marks, conversation, key)
    found.past = past
    return found


def _join_on_turns(past: Past, events: list[Event]) -> bool:
    """If the request still has the latest turns that we remember, leave those to it."""
    ours = [(at, signature(e)) for at, e in enumerate(past.events) if isinstance(e, Turn)]
    theirs = [(at, signature(e)) for at, e in enumerate(events) if isinstance(e, Turn)]
    signatures = [mark for _, mark in theirs]
    # The client may have thrown the last reply away.
    if ours and ours[-1][1] not in signatures:
        ours.pop()
    if not ours or ours[-1][1] not in signatures:
        return False
    del theirs[len(signatures) - signatures[::-1].index(ours[-1][1]) :]
    while ours and theirs and ours[-1][1] == theirs[-1][1]:
        (cut, _), (skip, _) = ours.pop(), theirs.pop()
    if ours and any(isinstance(turn := events[at], Turn) and turn.steps for at, _ in theirs):
        return False  # the two histories differ further back
    past.skip = skip
    del past.events[cut:]
    return True


def _old_events(marks: Landmarks, card: Card) -> int:
    """How many events at the start of a compacted history are only the summary and prompts that we have counted."""
    events = marks.conversation.events
    end = len(marks.prompts) if marks.summary_at is None else marks.summary_at + 1
    for at, prompt in reversed(list(enumerate(marks.prompts[:end]))):
        if not prompts.is_hidden(prompt, marks.policy):
            if digest(prompts.own_text(prompt)) not in (card.said, card.opening):
                return at  # a person has spoken since
            break
    # Some harnesses put the summary into the model's mouth, as the answer to a question.
    answered = end < len(events) and isinstance(turn := events[end], Turn) and not turn.steps
    return end + 1 if answered and isinstance(events[end - 1], Prompt) else end
