"""Reads what version 0.1.0 left in Redis. A card becomes an overview, and its conversation's next request finds it."""

from dataclasses import replace
from typing import Any

import orjson

from proxy.breaker.state import State, Tally
from proxy.conversation import Call, Event, Prompt, Step, Turn
from proxy.detect import clip
from proxy.memory import records
from proxy.memory.records import Beginning, Carried, Flag, Link, Overview, ReplyKind, Shape
from proxy.memory.request import KeyedRequest, random_id
from proxy.memory.store import Store

_PAGE = "recent:"
_SHOWN = "started updated model api harness profile session parent_session task state doubt pattern tokens"


def card_key(conversation: str) -> str:
    return f"card:{conversation}"


def orders_key(conversation: str) -> str:
    return f"orders:{conversation}"


def is_page(page: str) -> bool:
    return page.startswith(_PAGE)


def events(raw: bytes) -> list[Event]:
    return [Prompt(packed[0]) if len(packed) == 1 else _turn(packed) for packed in orjson.loads(raw)[1]]


def _turn(packed: list[Any]) -> Turn:
    text, reasoning, steps = packed
    return Turn(text, [Step(Call(*call), result=result) for *call, result in steps], reasoning)


def overview(raw: bytes) -> Overview:
    card = orjson.loads(raw)
    reply = _turn(card["reply"]) if card["reply"] else None
    outcome: ReplyKind = (
        "stopped" if card["state"] == "open" else "failed" if not reply else "calls" if reply.steps else "answered"
    )
    tally = Tally(lifetime=card["steps"], age=card["age"], heard=card["heard"])
    link = Link(
        f"{card['id']}.1.released",
        began=card["updated"],
        ended=card["updated"],
        outcome=outcome,
        reply=reply,
        shape=Shape(head=card["head"], opening=card["opening"], length=card["length"], has_tools=card["has_tools"]),
        beginning=Beginning("", card["opening"], card["lone_prompt"]),
        carried=Carried(tally, card["flag"] and Flag(**card["flag"]), card["recoveries"], card["said"]),
        pages=[_PAGE + card["id"]],
        intact=0 if card["past"] else None,
    )
    return Overview(link, all_tokens=card["tokens"], **{name: card[name] for name in _SHOWN.split()})


async def find(store: Store, request: KeyedRequest) -> tuple[Link, bool] | None:
    """The last link of the request's conversation, and whether a compaction has come since."""
    keys = _keys(request)
    owners = await store.get(*keys) if keys else []
    for (key, compacted), owner in zip(keys.items(), owners, strict=True):
        id, _, past_key = (owner or b"").decode().partition(" ")
        card, recent, past, own = (
            await store.get(card_key(id), _PAGE + id, past_key, records.overview_key(id)) if id else [None] * 4
        )
        if card and not own:
            link = overview(card).link
            if recent:
                link.carried.tally = _tally(request, link.carried.tally, recent)
            if past and key.startswith("response:"):
                link.carried.withheld = orjson.loads(past)[4]
            if compacted or len(request.events) >= link.shape.length or request.previous_response:
                return link, compacted
    return None


def _tally(request: KeyedRequest, shown: Tally, recent: bytes) -> Tally:
    """It was stored as it stood before the recent events."""
    before = orjson.loads(recent)[0]
    state = State(request.policy, Tally(**before | {"allowed": frozenset(before["allowed"])}))
    for event in events(recent):
        state.feed(event)
    return replace(state.tally, heard=shown.heard)


def _keys(request: KeyedRequest) -> dict[str, bool]:
    if request.previous_response:
        return {request.key("response", request.previous_response): False}
    first = request.events[len(request.head) :][:1]
    keys = {request.key("segment", request.shape.head, _signature(t)): False for t in first if isinstance(t, Turn)}
    if request.summary_at is not None:
        texts = "\n".join(event.text for event in request.events[: len(request.head) + 1])
        found = [request.key("call", _signature(turn)) for _, turn in request.latest_turns(8) if turn.steps]
        found += request.line_keys(texts, 24, "line")
        found += [request.key("opening", request.shape.opening)]
        found += [request.key("role", request.conversation.system[:200], str(request.shape.has_tools))]
        keys |= dict.fromkeys(found, True)
    return keys


def _signature(turn: Turn) -> str:
    def squeezed(text: str) -> str:
        return "".join(text[-400:].split())[-100:]

    marks = []
    for step in turn.steps[:4]:
        call = step.call
        marks += [call.name[:80], call.id[:80], "" if random_id(Turn("", [step])) else squeezed(clip(call.arguments))]
    return " ".join(marks) if marks else squeezed(turn.text)
