"""What memory keeps. Each record has one writer: a request, an operator or the judge. These are stored formats."""

import secrets
import time
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

import msgspec

from proxy.breaker.breaker import Orders
from proxy.breaker.state import Tally
from proxy.conversation import Turn
from proxy.detect.verdict import Verdict
from proxy.memory.store import KEPT

T = TypeVar("T")
ReplyKind = Literal["", "calls", "answered", "empty", "stopped", "failed"]  # none while the reply is in flight
CONVERSATIONS = "conversations"  # the list of ids, by last request
JUDGE = "judge"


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
class Shape:
    """A request's history in digests, to compare the next one with."""

    whole: str = ""
    before: str = ""  # all that precedes the last turn
    head: str = ""  # the prompts before the first turn
    opening: str = ""  # the first of those that a person may have written
    length: int = 0
    turns: list[tuple[str, str]] = field(default_factory=list)  # the latest first: what each did, and its results
    tail: list[str] = field(default_factory=list)  # the prompts after the last turn
    system: str = ""
    has_tools: bool = False
    typed: bool = False  # whether it asked for JSON or required a call


@dataclass
class Beginning:
    """How a conversation began."""

    head: str = ""  # only if that holds a summary
    opening: str = ""
    lone_prompt: bool = False
    names: list[str] = field(default_factory=list)  # the keys that lead to the conversation after a compaction


@dataclass
class Carried:
    """What a request hands on to the next, beside its events."""

    tally: Tally = field(default_factory=Tally)
    flag: Flag | None = None
    recoveries: list[str] = field(default_factory=list)
    said: str = ""  # a digest of a person's last message
    futile: int = 0  # replies in a row that gave the harness nothing
    resent: int = 0  # requests in a row that had the same history
    refused_typed: str = ""  # the digest of a history with which typed output was asked for after a stop
    withheld: list[str] = field(default_factory=list)  # ids of refused calls that the server's stored copy has


@dataclass
class Link:
    """One request and its reply. Only that request writes it."""

    id: str
    parent: str = ""
    parent_keys: list[str] = field(default_factory=list)  # its sure keys, to forget it without reading it
    began: float = 0
    ended: float = 0
    outcome: ReplyKind = ""
    reply: Turn | None = None  # what the client got, shortened
    shape: Shape = field(default_factory=Shape)
    beginning: Beginning = field(default_factory=Beginning)
    carried: Carried = field(default_factory=Carried)
    keys: list[str] = field(default_factory=list)  # those that lead here until the conversation moves on
    sure_keys: list[str] = field(default_factory=list)  # those that hold a random id, and stay for a fork
    pages: list[str] = field(default_factory=list)  # of the transcript, up to this request
    intact: int | None = None  # how many of the request's last events are as first seen, if not all
    told: list[str] = field(default_factory=list)  # if the request had the past folded in: how it told the last step
    mentions: list[str] = field(default_factory=list)  # words of the last action, which a folded past would quote
    provisional: bool = False  # whether it was looked up while a shared store was away

    @property
    def conversation(self) -> str:
        return conversation_of(self.id)

    @property
    def number(self) -> int:
        """Its place in the chain, which a retry shares."""
        return int(self.id.split(".")[1])

    @property
    def folded(self) -> bool:
        return bool(self.told)

    @property
    def usable(self) -> bool:
        return self.outcome in ("calls", "answered")


def link_id(conversation: str, number: int) -> str:
    return f"{conversation}.{number}.{secrets.token_hex(4)}"


def conversation_of(link: str) -> str:
    return link.partition(".")[0]


def place_of(link: str) -> str:
    return link.rpartition(".")[0]


@dataclass
class Overview:
    """A conversation for a person to see. Its latest request writes it."""

    link: Link
    started: float = 0
    updated: float = 0
    model: str = ""
    api: str = ""
    harness: str = ""
    profile: str = ""
    session: str = ""
    parent_session: str = ""
    task: str = ""  # its first prompt, without the middle of a long one
    state: str = "closed"  # closed, open, half-open, or off
    doubt: float = 0
    pattern: list[str] = field(default_factory=list)  # what an operator's allow would permit
    tokens: int = 0  # in and out, in the latest request that had a count
    all_tokens: int = 0
    recovered: bool = False  # whether the latest reply came of asking again
    failure: str = ""  # why the latest request failed
    busy_until: float = 0  # renewed while a reply is in flight

    @property
    def id(self) -> str:
        return self.link.conversation

    @property
    def busy(self) -> bool:
        return time.time() < self.busy_until

    @property
    def died(self) -> bool:
        """Whether the proxy ended in the middle of the reply."""
        return 0 < self.busy_until <= time.time()

    @property
    def outcome(self) -> ReplyKind:
        return self.link.outcome

    @property
    def reply(self) -> Turn | None:
        return self.link.reply

    @property
    def flag(self) -> Flag | None:
        return self.link.carried.flag

    @property
    def recoveries(self) -> list[str]:
        return self.link.carried.recoveries

    @property
    def steps(self) -> int:
        return self.link.carried.tally.lifetime

    @property
    def age(self) -> int:
        return self.link.carried.tally.age

    @property
    def heard(self) -> int:
        return self.link.carried.tally.heard


@dataclass
class Judgement:
    """The judge's dealings with one conversation. Only the judge writes it."""

    steps: int = 0  # how many there were when it was last asked
    asked: int = 0
    allowed: bool = False  # kept here too, as a compaction can erase the command
    reason: str = ""  # why it is a loop, if that is the latest answer
    age: int = 0  # the conversation's, when that answer came
    heard: int = 0
    stops: bool = False

    def added_to(self, orders: Orders) -> Orders:
        """The operator's orders, with the judge's stop if no allow or later stop has taken its place."""
        if not self.stops or orders.allowed_at >= 0 or (orders.stop_rule and orders.stop_heard >= self.heard):
            return orders
        return replace(orders, stop_rule=JUDGE, stop_reason=self.reason, stop_heard=self.heard)


@dataclass
class Remembered:
    """An overview learns of an order or a judgement only with the next request, so the three are read together."""

    overview: Overview
    orders: Orders
    judgement: Judgement

    @property
    def ordered(self) -> Verdict | None:
        return self.judgement.added_to(self.orders).stop(self.overview.heard)

    @property
    def flag(self) -> Flag | None:
        own, found = self.overview.flag, self.judgement
        if found.reason and found.heard == self.overview.heard and (not own or own.age < found.age):
            return Flag(JUDGE, found.reason, "flagged", found.age, found.heard, [JUDGE], [])
        return own


def link_key(link: str) -> str:
    return f"link:{link}"


def overview_key(conversation: str) -> str:
    return f"overview:{conversation}"


def orders_key(conversation: str) -> str:
    return f"{KEPT}orders:{conversation}"


def judgement_key(conversation: str) -> str:
    return f"docket:{conversation}"


def dumps(record: object) -> bytes:
    return bytes(memoryview(msgspec.json.encode(record)))  # a copy, which keeps no spare room allocated


def loads(kind: type[T], raw: bytes) -> T:
    return msgspec.json.decode(raw, type=kind)
