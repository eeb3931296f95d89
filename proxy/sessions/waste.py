"""What a session's loops cost. Only the replies that would be refused count, not those that led up to them."""

from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from proxy.config.policy import Policy
from proxy.conversation import Prompt, Turn
from proxy.conversation.masking import excerpt
from proxy.detect import prompts
from proxy.sessions import walk
from proxy.sessions.session import Cost, Session
from proxy.sessions.walk import Stop


@dataclass(slots=True)
class Waste:
    """A line of `scan --json`. Programs rely on it: add fields, and change none."""

    id: Any
    stopped_at: int | None
    rule: str | None
    path: str
    harness: str | None
    project: str | None
    model: str | None
    task: str
    time: str | None
    steps: int
    was_stopped: bool = False
    call: str | None = None
    call_rule: str | None = None
    wasted_steps: int = 0
    wasted_tokens: int | None = None
    wasted_seconds: float | None = None


def measure(session: Session, path: str, policy: Policy) -> Waste:
    events = session.conversation.events
    costs = session.costs or [Cost()] * len(events)
    stops = list(walk.stops(session.conversation, policy))
    refused = {id(stop.turn) for stop in stops if not stop.recorded}
    indexes = [index for index, event in enumerate(events) if id(event) in refused]
    began = next((cost.ended for cost in (*(costs[index] for index in indexes[:1]), *costs) if cost.ended), None)
    said = (
        prompts.own_text(event)
        for event in events
        if isinstance(event, Prompt) and not prompts.is_hidden(event, policy)
    )
    waste = Waste(
        id=session.id,
        stopped_at=stops[0].turn.at if stops else None,
        rule=stops[0].rule if stops else None,
        path=path,
        harness=session.harness or None,
        project=session.project or None,
        model=session.model or None,
        task=excerpt(next(said, ""), 200),
        time=datetime.fromtimestamp(began, UTC).isoformat(timespec="seconds") if began else None,
        steps=sum(len(event.steps) for event in events if isinstance(event, Turn)),
        was_stopped=any(stop.recorded for stop in stops),
    )
    if wasted := [stop for stop in stops if not stop.recorded]:
        waste.call_rule, waste.call = _commonest(wasted)
        waste.wasted_steps = sum(len(stop.turn.steps) or 1 for stop in wasted)
        tokens = [count for index in indexes if (count := costs[index].tokens)]
        spans = [(costs[index - 1].ended, costs[index].ended) for index in indexes if index]
        seconds = [max(end - start, 0) for start, end in spans if start and end]
        waste.wasted_tokens = sum(tokens) if tokens else None
        waste.wasted_seconds = round(sum(seconds), 3) if seconds else None
    return waste


def _commonest(stops: list[Stop]) -> tuple[str, str]:
    """The rule that refuses most, and what it refuses most. A session may have several loops."""
    rule = Counter(stop.rule for stop in stops).most_common(1)[0][0]
    said: Counter[str] = Counter()
    for turn in (stop.turn for stop in stops if stop.rule == rule):
        calls = [f"{step.call.name} {step.call.arguments}" for step in turn.steps]
        said.update(calls or [turn.text or turn.reasoning])
    return rule, excerpt(said.most_common(1)[0][0], 300)
