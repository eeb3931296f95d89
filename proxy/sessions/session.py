"""What every saved format is read into."""

from dataclasses import dataclass, field
from typing import Any

from proxy.conversation import Conversation

# What a reader raises on a record that lacks a field, or has one of the wrong type.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)


@dataclass(slots=True)
class Cost:
    ended: float | None = None  # Unix time; a reply ends with its last result
    tokens: int | None = None  # in and out, cached ones included


@dataclass
class Session:
    id: Any
    model: str
    conversation: Conversation
    harness: str = ""
    project: str = ""
    costs: list[Cost] = field(default_factory=list)  # one for each event, or none if the format keeps none


@dataclass
class Unreadable:
    where: str
    why: str

    def __str__(self) -> str:
        return f"{self.where}: {self.why}"


def malformed(where: str, error: Exception) -> Unreadable:
    return Unreadable(where, f"a message lacks a field, or has one of the wrong type ({error})")
