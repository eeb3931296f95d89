"""What links one request to the next: keys made from a session id, call ids and content."""

import heapq
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from proxy.config.policy import Policy
from proxy.conversation import Conversation, Prompt, Turn
from proxy.conversation.text import digest
from proxy.detect import clip, prompts
from proxy.dialects.protocol import Json

_LONG_LINE = 40
_COUNTED = re.compile(r"[_:.-][a-z]{0,4}\d+$")
_SPEAKS_OF_SUMMARY = re.compile(r"\b(?:summary|summari[sz]ed|compacted|compaction|condensed)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Caller:
    """Who asks, as far as the request's headers and route say."""

    scope: str  # a digest of the API key and the profile: memory is never shared across scopes
    api: str = ""
    model: str = ""
    harness: str = ""
    profile: str = ""
    session: str = ""
    parent_session: str = ""


def signature(turn: Turn, *, ids: bool = True) -> str:
    """What stays the same when a harness sends a turn back. Spacing does not, and some clients drop the ids."""
    if not turn.steps:
        return _squeezed(turn.text)
    marks = []
    for call in (step.call for step in turn.steps[:4]):
        id = call.id[:80] if ids else ""
        marks += [call.name[:80], id, "" if _is_random(id) else _squeezed(clip(call.arguments))]
    return " ".join(marks)


def _is_random(id: str) -> bool:
    """Some servers count their ids, so that they recur in every conversation."""
    return len(id) >= 9 and not _COUNTED.search(id)


def _squeezed(text: str) -> str:
    return "".join(text[-400:].split())[-100:]


class Landmarks:
    def __init__(self, caller: Caller, body: Json, conversation: Conversation, policy: Policy) -> None:
        self.caller, self.conversation, self.policy = caller, conversation, policy
        self.has_tools = bool(body.get("tools") or body.get("functions"))
        events = conversation.events
        # The prompts before the first turn, and that turn, stay as they are until a compaction.
        self.prompts = [e for e in takewhile(lambda e: isinstance(e, Prompt), events) if isinstance(e, Prompt)]
        self.head = digest(*map(prompts.own_text, self.prompts))
        first = events[len(self.prompts)] if len(events) > len(self.prompts) else None
        self.first = signature(first) if isinstance(first, Turn) else ""
        self.has_turns = first is not None

    def key(self, kind: str, *parts: str) -> str:
        return f"{kind}:{digest(self.caller.scope, self.caller.session, *parts)}"

    def segment(self, first: str) -> str:
        return self.key("segment", self.head, first)

    def calls(self, turn: Turn) -> list[str]:
        telling = turn.steps and (self.caller.session or _is_random(turn.steps[0].call.id[:80]))
        return [self.key("call", signature(turn))] if telling else []

    def lines(self, text: str, most: int) -> list[str]:
        """A summary is written by one request and quoted in the next, so its longest lines link the two."""
        lines = {line for raw in text.splitlines() if len(line := raw.strip()) >= _LONG_LINE}
        return [self.key("line", line) for line in heapq.nlargest(most, lines, key=lambda line: (len(line), line))]

    @cached_property
    def spoken(self) -> list[Prompt]:
        """The opening prompts that a person may have written."""
        return [prompt for prompt in self.prompts if not prompts.is_hidden(prompt, self.policy)]

    @cached_property
    def opening(self) -> str:
        return digest(prompts.own_text(self.spoken[0])) if self.spoken else ""

    @cached_property
    def summary_at(self) -> int | None:
        """The opening prompt that is a compaction's summary, or that the model answers with one."""
        found = [at for at, prompt in enumerate(self.prompts) if prompts.is_summary(prompt, self.policy)]
        if not found and self.caller.session:
            # Within one session, less is enough.
            openings = enumerate(event.text[:60] for event in self.conversation.events[: len(self.prompts) + 1])
            found = [min(at, len(self.prompts) - 1) for at, text in openings if _SPEAKS_OF_SUMMARY.search(text)]
        return max(found) if found and self.prompts else None

    def names(self) -> list[str]:
        """Keys that several conversations may claim, the most telling first. One that two have claimed is void."""
        keys = [self.key("opening", self.opening)] if self.opening else []
        if self.caller.session:
            # Titles, summaries and sub-agents may share a session id, but have other instructions or no tools.
            keys.append(self.key("role", self.conversation.system[:200], str(self.has_tools)))
        return keys
