"""When the judge is due, and what it is shown. No I/O here, so the proxy and `replay` ask at the same steps."""

from dataclasses import dataclass

from proxy import detect
from proxy.breaker.breaker import Breaker, Orders
from proxy.config.policy import Judge
from proxy.conversation import Event, Prompt, Step, Turn
from proxy.conversation.notes import refusal_in
from proxy.conversation.text import quoted
from proxy.detect import prompts
from proxy.detect.verdict import Verdict
from proxy.report import outline
from proxy.report.outline import Line

RULE = "judge"
_FEWEST_STEPS = 5  # to show, and between two asks that doubt brings on
_MOST_STEPS = 24
_MOST_LINES = 36
_DOUBT = 0.5


@dataclass
class Docket:
    """The judge's dealings with one conversation."""

    steps: int = 0  # how many there were when it was last asked
    asked: int = 0
    allowed: bool = False  # kept here too, as a compaction can erase the command
    reason: str = ""  # why it is a loop, if that is the latest answer
    age: int = 0  # the conversation's, when that answer came
    heard: int = 0


@dataclass
class Brief:
    text: str
    steps: list[Step]
    first: int  # the numbers of the first and last step
    last: int

    def verdict(self, reason: str) -> Verdict:
        """`reason` is a model's text about untrusted text, and may end up in a refusal."""
        said = f": {quoted(reason, 300)}" if reason.strip() else ""
        found = f"A second model read steps {self.first} to {self.last} and sees a loop{said}."
        return Verdict(RULE, found, tuple(self.steps), pattern=frozenset({RULE}))


def overruled(orders: Orders) -> bool:
    """Any allow silences the judge, which cannot tell the allowed pattern from another."""
    return bool(orders.allowed) or orders.allowed_at >= 0


def is_allowed(breaker: Breaker) -> bool:
    said = (prompts.command_of(prompt, breaker.policy) for prompt in breaker.state.commands)
    return bool(breaker.allowed) or overruled(breaker.orders) or "allow" in said


def due(breaker: Breaker, judge: Judge, docket: Docket) -> Brief | None:
    """What to show the judge, if it is time to ask."""
    steps = breaker.state.tally.lifetime
    since, fewest = abs(steps - docket.steps), min(judge.every, _FEWEST_STEPS)  # a history can be rewound
    if not breaker.active or docket.allowed or docket.asked >= judge.budget or since < fewest:
        return None
    # At 1 the rules are in no doubt: they refuse the next repeat themselves.
    if since < judge.every and not _DOUBT <= breaker.assessment.doubt < 1:
        return None
    brief = _brief(breaker)
    return brief if brief and len(brief.steps) >= fewest else None


def _brief(breaker: Breaker) -> Brief | None:
    policy, events = breaker.policy, _latest(breaker.state.events)
    steps = [step for event in events if isinstance(event, Turn) for step in event.steps]
    before = breaker.state.tally.lifetime - len(steps)
    judged = {number: step for number, step in enumerate(steps, before + 1) if not detect.is_exempt(step.call, policy)}
    lines = [line for line in outline.lines(events, policy, before) if line.step in (None, *judged)][-_MOST_LINES:]
    if not (numbers := [line.step for line in lines if line.step is not None]):
        return None
    earlier = breaker.state.events[: -len(events)]
    spoken = (e for e in reversed(earlier) if isinstance(e, Prompt) and not prompts.is_hidden(e, policy))
    task = [f"person: {quoted(prompts.own_text(prompt), 300)}"] if (prompt := next(spoken, None)) else []
    shown = [judged[number] for number in numbers]
    return Brief("\n".join([*task, *map(_line, lines)]), shown, numbers[0], numbers[-1])


def _latest(events: list[Event]) -> list[Event]:
    """Never from before a refusal: that loop has been dealt with."""
    start, steps = len(events), 0
    while start and steps < _MOST_STEPS and len(events) - start < 2 * _MOST_LINES:
        if isinstance(event := events[start - 1], Turn):
            if refusal_in(event):
                break
            steps += len(event.steps)
        start -= 1
    return events[start:]


def _line(line: Line) -> str:
    """Whatever a model or a tool wrote is quoted, so it can neither start a line nor close the transcript."""
    if line.kind != "step":
        return f"{line.kind}: {quoted(line.text, 200)}"
    intent = f"says {quoted(line.text, 60)}, " if line.text else ""
    result = "" if line.result is None else f" -> {quoted(line.result, 100) if line.result.strip() else 'nothing'}"
    repeat = f" (repeats {line.like})" if line.like else ""
    return f"{line.step}. {intent}{quoted(f'{line.tool[:40]} {line.arguments[:1000]}', 140)}{result}{repeat}"
