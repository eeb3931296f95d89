"""What a request is known by: digests of its history, and the keys that are made of them."""

import heapq
import re
from dataclasses import dataclass
from itertools import islice, takewhile

from propcache import cached_property
from xxhash import xxh3_64_hexdigest, xxh3_128

from proxy.config.policy import Policy
from proxy.conversation import Conversation, Event, Prompt, Turn
from proxy.conversation.text import digest
from proxy.detect import prompts
from proxy.memory.records import Beginning, Shape

_LONG_LINE = 40
_COMPARED_TURNS = 8
_MOST_TAIL = 4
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


def signature(turn: Turn) -> str:
    """What stays the same when a harness sends a turn back. Spacing does not, and some clients drop the ids."""
    if not turn.steps:
        return _squeezed(turn.text)
    return " ".join(step.call.name[:80] + _squeezed(step.call.arguments) for step in turn.steps[:4])


def _squeezed(text: str) -> str:
    return "".join(text[-400:].split())[-100:]


def random_id(turn: Turn) -> str:
    """The first call's id, unless it is of the counted kind that recurs in every conversation."""
    id = turn.steps[0].call.id[:200] if turn.steps else ""
    return id if len(id) >= 9 and not _COUNTED.search(id) else ""


def _feed(hasher: xxh3_128, events: list[Event]) -> None:
    texts: list[str] = []
    for event in events:
        if isinstance(event, Prompt):
            texts += ("\0", *event.parts)
        else:
            texts += ("\1", event.text)
            for step in event.steps:
                texts += (step.call.id, step.call.name, step.call.arguments, step.result or "")
    for text in texts:  # one by one, as joining them would copy the whole history twice
        hasher.update(text.encode())


def _short(*texts: str) -> str:
    return xxh3_64_hexdigest("\0".join(texts).encode())[:8]


class KeyedRequest:
    def __init__(
        self,
        caller: Caller,
        conversation: Conversation,
        policy: Policy,
        *,
        has_tools: bool,
        typed: bool,
        previous_response: str,
    ) -> None:
        self.caller, self.conversation, self.policy = caller, conversation, policy
        self.previous_response = previous_response
        self.events = events = conversation.events
        # The prompts before the first turn stay as they are until a compaction.
        self.head = [e for e in takewhile(lambda e: isinstance(e, Prompt), events) if isinstance(e, Prompt)]
        self.spoken = [prompt for prompt in self.head if not prompts.is_hidden(prompt, policy)]
        latest = self.latest_turns(_COMPARED_TURNS)
        self.last_at = latest[0][0] if latest else -1
        self.last: Turn | None = latest[0][1] if latest else None

        # One pass gives the digest before the last turn, and after each of the last few events from that turn on.
        begin = max(self.last_at, 0)
        hasher = xxh3_128()
        _feed(hasher, events[:begin])
        before, self.prefixes = hasher.hexdigest(), {}
        if previous_response:
            hasher.update("\0".join([previous_response, *conversation.loose_results.values()]).encode())
        for end in range(max(min(begin + 1, len(events)), len(events) - _MOST_TAIL), len(events) + 1):
            _feed(hasher, events[begin:end])
            self.prefixes[end], begin = hasher.hexdigest(), end
        self.shape = Shape(
            whole=hasher.hexdigest(),
            before=before,
            head=digest(*map(prompts.own_text, self.head)),
            opening=digest(prompts.own_text(self.spoken[0])) if self.spoken else "",
            length=len(events),
            turns=[(_short(signature(t)), _short(*((s.result or "")[-500:] for s in t.steps))) for _, t in latest],
            tail=[_short(event.text) for event in events[self.last_at + 1 :][:64]],
            system=_short(conversation.system),
            has_tools=has_tools,
            typed=typed,
        )

    def latest_turns(self, most: int) -> list[tuple[int, Turn]]:
        """Each with its index, the latest first."""
        backwards = zip(range(len(self.events) - 1, -1, -1), reversed(self.events), strict=True)
        return list(islice(((at, event) for at, event in backwards if isinstance(event, Turn)), most))

    @cached_property
    def has_steps(self) -> bool:
        return any(isinstance(event, Turn) and event.steps for event in reversed(self.events))

    @cached_property
    def summary_at(self) -> int | None:
        """The opening prompt that is a compaction's summary, or that the model answers with one."""
        found = [at for at, prompt in enumerate(self.head) if prompts.is_summary(prompt, self.policy)]
        if not found and self.caller.session:
            # Within one session, less is enough.
            openings = enumerate(event.text[:60] for event in self.events[: len(self.head) + 1])
            found = [min(at, len(self.head) - 1) for at, text in openings if _SPEAKS_OF_SUMMARY.search(text)]
        return max(found) if found and self.head else None

    def key(self, kind: str, *parts: str) -> str:
        return f"{kind}:{digest(self.caller.scope, self.caller.session, *parts)}"

    def id_keys(self, turn: Turn | None) -> list[str]:
        return [self.key("id", random_id(turn))] if turn and random_id(turn) else []

    def retry_key(self, history: str) -> str:
        return self.key("retry", self.caller.model, history)

    def line_keys(self, text: str, most: int, kind: str = "quote") -> list[str]:
        """A summary is written by one request and quoted in the next, so its longest lines link the two."""
        lines = {line for raw in text.splitlines() if len(line := raw.strip()) >= _LONG_LINE}
        return [self.key(kind, line) for line in heapq.nlargest(most, lines, key=lambda line: (len(line), line))]

    @cached_property
    def beginning(self) -> Beginning:
        """For a conversation that begins with this request. Its names go from the most telling to the least."""
        shape = self.shape
        names = [self.key("task", shape.opening)] if shape.opening else []
        if self.caller.session:
            # Titles, summaries and sub-agents may share a session id, but have other instructions or no tools.
            names.append(self.key("agent", self.conversation.system[:200], str(shape.has_tools)))
        return Beginning("" if self.summary_at is None else shape.head, shape.opening, len(self.spoken) == 1, names)
