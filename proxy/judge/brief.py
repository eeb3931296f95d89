"""What the judge is shown: the latest steps, one a line. It may be at another host, so secrets are masked."""

from dataclasses import dataclass

from proxy import detect
from proxy.breaker.breaker import Breaker
from proxy.conversation import Event, Prompt, Step, Turn
from proxy.conversation.masking import mask
from proxy.conversation.notes import refusal_in
from proxy.conversation.text import quoted
from proxy.detect import prompts
from proxy.detect.verdict import Verdict
from proxy.memory.records import JUDGE
from proxy.report import outline
from proxy.report.outline import Line

_MOST_STEPS = 24
_MOST_LINES = 36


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
        return Verdict(JUDGE, found, tuple(self.steps), pattern=frozenset({JUDGE}))


def of(breaker: Breaker) -> Brief | None:
    policy, events = breaker.policy, _latest(breaker.state.events)
    steps = [step for event in events if isinstance(event, Turn) for step in event.steps]
    before = breaker.state.tally.lifetime - len(steps)
    judged = {number: step for number, step in enumerate(steps, before + 1) if not detect.is_exempt(step.call, policy)}
    lines = [line for line in outline.lines(events, policy, before) if line.step in (None, *judged)][-_MOST_LINES:]
    if not (numbers := [line.step for line in lines if line.step is not None]):
        return None
    earlier = breaker.state.events[: -len(events)]
    spoken = (e for e in reversed(earlier) if isinstance(e, Prompt) and not prompts.is_hidden(e, policy))
    task = [f"person: {_quoted(prompts.own_text(prompt), 300)}"] if (prompt := next(spoken, None)) else []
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
        return f"{line.kind}: {_quoted(line.text, 200)}"
    intent = f"says {_quoted(line.text, 60)}, " if line.text else ""
    result = "" if line.result is None else f" -> {_quoted(line.result, 100) if line.result.strip() else 'nothing'}"
    repeat = f" (repeats {line.like})" if line.like else ""
    return f"{line.step}. {intent}{_quoted(f'{line.tool[:40]} {line.arguments}', 140)}{result}{repeat}"


def _quoted(text: str, limit: int) -> str:
    return quoted(mask(text[:4000]), limit)
