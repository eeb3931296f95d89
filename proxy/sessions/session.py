"""What every saved format is read into."""

import re
from dataclasses import dataclass, field
from typing import Any

from proxy.conversation import Conversation

# What a reader raises on a record that lacks a field, or has one of the wrong type.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
_CALL = re.compile(r"(tool|function)[_-]?(call|use|invocation|request)s?", re.IGNORECASE)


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


def holds_call(node: Any) -> bool:
    """Whether this looks like a call in some format, or has one inside."""
    if isinstance(node, list):
        return any(map(holds_call, node))
    return isinstance(node, dict) and any(
        (inner and _CALL.fullmatch(str(inner) if key.endswith(("type", "kind")) else key)) or holds_call(inner)
        for key, inner in node.items()
    )


def skip(block: Any) -> None:
    """For a message or part that its reader does not know. If it is a call, the session must not look clean."""
    if holds_call(block):
        raise ValueError("not understood: a call in an unknown form")
