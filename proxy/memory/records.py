"""What memory keeps of a conversation, and under which keys."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import orjson

from proxy.breaker.breaker import Orders
from proxy.breaker.state import Tally
from proxy.conversation import Call, Event, Prompt, Step, Turn
from proxy.detect import clip

CONVERSATIONS = "conversations"  # the list of ids, by last request
# How many of the latest events are kept: about as far as the rules look back.
KEPT_EVENTS = 96
_KEPT_STEPS = 64  # of one turn


def card_key(conversation: str) -> str:
    return f"card:{conversation}"


def recent_key(conversation: str) -> str:
    return f"recent:{conversation}"


def orders_key(conversation: str) -> str:
    return f"orders:{conversation}"


def _dumps(value: Any) -> bytes:
    # Copied, as orjson's own bytes keep several times their length allocated, and these are stored.
    return bytes(memoryview(orjson.dumps(value, default=sorted)))


def pack(event: Event) -> list[Any]:
    """An event, shortened, as JSON values."""
    if isinstance(event, Prompt):
        return [[clip(part) for part in event.parts]]
    steps = [
        (step.call.name[:200], clip(step.call.arguments), step.call.id[:200], step.result and clip(step.result))
        for step in event.steps[-_KEPT_STEPS:]
    ]
    return [clip(event.text), event.reasoning[-200:], steps]


def unpack(packed: Sequence[Any]) -> Event:
    if len(packed) == 1:
        return Prompt(list(packed[0]))
    text, reasoning, steps = packed
    return Turn(text, [Step(Call(*call), result=result) for *call, result in steps], reasoning)


@dataclass
class Past:
    """Events, with the tally of all that came before them."""

    tally: Tally = field(default_factory=Tally)
    events: list[Event] = field(default_factory=list)
    skip: int = 0  # how many of a request's own events these replace
    parent: str = ""  # in a chain of responses, the key of the link before
    withheld: list[str] = field(default_factory=list)  # and the ids of calls that only the server's copy has

    def dumps(self) -> bytes:
        return _dumps([self.tally, [pack(event) for event in self.events], self.skip, self.parent, self.withheld])

    @classmethod
    def loads(cls, raw: bytes) -> Self:
        tally, events, *rest = orjson.loads(raw)
        tally["allowed"] = frozenset(tally["allowed"])
        return cls(Tally(**tally), [unpack(event) for event in events], *rest)


@dataclass
class Flag:
    """The latest verdict against a conversation."""

    rule: str
    reason: str
    action: str
    age: int  # the turns before the reply that it was about
    heard: int
    pattern: list[str]
    tools: list[str]


@dataclass
class Card:
    """A conversation in brief, as of its latest request."""

    id: str
    started: float = 0
    updated: float = 0
    model: str = ""
    api: str = ""
    harness: str = ""
    profile: str = ""
    session: str = ""
    parent_session: str = ""
    task: str = ""  # how its first prompt begins

    state: str = "closed"  # closed, open, half-open, or off
    busy: bool = False  # whether a reply is in flight
    steps: int = 0
    age: int = 0
    heard: int = 0
    tokens: int = 0
    doubt: float = 0
    pattern: list[str] = field(default_factory=list)  # what an operator's allow would permit
    flag: Flag | None = None
    reply: list[Any] | None = None  # packed: what the client got, which `recent` does not hold
    recoveries: list[str] = field(default_factory=list)

    # By these the next request is known, even after a compaction.
    head: str = ""
    first: str = ""
    length: int = 0
    opening: str = ""
    lone_prompt: bool = False  # whether it began with just one
    said: str = ""
    has_tools: bool = False
    past: str = ""  # the key of what compactions erased

    def dumps(self) -> bytes:
        return _dumps(self)

    @classmethod
    def loads(cls, raw: bytes) -> Self:
        fields = orjson.loads(raw)
        return cls(**fields | {"flag": fields["flag"] and Flag(**fields["flag"])})


def dump_orders(orders: Orders) -> bytes:
    return _dumps(orders)


def load_orders(raw: bytes | None) -> Orders:
    if raw is None:
        return Orders()
    fields = orjson.loads(raw)
    return Orders(**fields | {"allowed": frozenset(fields["allowed"])})
