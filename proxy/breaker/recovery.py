"""`mode: recover`: what to ask the model in place of stopping. `Reply` asks, and sends back what came of it."""

import secrets
from collections.abc import Generator
from dataclasses import dataclass, replace

from proxy.breaker import healing, nudges
from proxy.breaker.request import Request
from proxy.config.policy import Fallback
from proxy.conversation import Step, Turn
from proxy.detect import caps, clip
from proxy.detect.runaway import shorten
from proxy.detect.verdict import Verdict
from proxy.dialects import markup
from proxy.dialects.protocol import Json

_MOST_CALLS = 8


@dataclass(frozen=True)
class Attempt:
    """A further ask. The first whose answer is accepted ends the recovery, and the client gets that answer."""

    body: Json
    calls: bool = True  # whether a call that does not continue the loop is accepted
    words: bool = True  # whether an answer without a call is. If not, the client sees nothing of it.
    fallback: Fallback | None = None  # where to ask; the model's name is in the body


@dataclass(frozen=True)
class Outcome:
    """An answer that was not accepted."""

    turn: Turn  # with the calls that were refused
    verdict: Verdict | None = None
    failed: bool = False  # whether the upstream gave no whole answer


# It returns the model's findings, which the client gets before the refusal.
Attempts = Generator[Attempt, Outcome, str]


def attempts(request: Request, verdict: Verdict, refused: Turn) -> Attempts:
    state, settings = request.breaker.state, request.breaker.policy.recover
    points = list(dict.fromkeys([*request.recoveries, request.recovery_point]))
    body = request.healed(points)
    # Past a cap every call is refused, so there is nothing to try.
    worth_trying = verdict.rule not in caps.RULES and points.index(request.recovery_point) < settings.per_conversation
    for attempt in range(settings.tries if worth_trying else 0):
        # Shown the refused call as well, a weak model copies it. So a healed history that ends in our note goes bare.
        if verdict.rule == "runaway":
            body = follow_up(request, body, refused, nudges.RUNAWAY)
        elif attempt or not healing.ends_in_note(state, healing.edits(state, points)):
            body = follow_up(request, body, refused, nudges.nudge(verdict.reason))
        outcome = yield Attempt(body)
        if outcome.failed:
            return ""
        verdict, refused = outcome.verdict or verdict, outcome.turn
    if request.stops_with_error:
        return ""
    body = request.dialect.without_calls(follow_up(request, body, refused, nudges.SALVAGE))
    outcome = yield Attempt(body, calls=False, words=False)
    return "" if outcome.failed else shorten(markup.stripped(outcome.turn.text))


def follow_up(request: Request, body: Json, refused: Turn, note: str) -> Json:
    """The note is the refused call's result: a user or system message there breaks templates and their caches."""
    steps = [_with_id(step) for step in refused.steps[:_MOST_CALLS]]
    text, reasoning = clip(shorten(refused.text)), clip(shorten(refused.reasoning))
    turn = replace(refused, text=text if steps or text.strip() else "\u2026", steps=steps, reasoning=reasoning)
    return request.dialect.follow_up(body, turn, note)


def _with_id(step: Step) -> Step:
    # Some templates insist on ids of nine letters and digits.
    return replace(step, call=replace(step.call, id=step.call.id or secrets.token_hex(5)[:9]))
