"""`mode: recover`: what to ask the model in place of stopping."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace

from proxy.breaker import nudges
from proxy.config.policy import Policy
from proxy.conversation import Call, Step, Turn
from proxy.detect import caps, clip
from proxy.detect.runaway import shorten
from proxy.detect.verdict import Verdict
from proxy.dialects.protocol import Dialect, Json

_TOOL_KEYS = ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")
_MOST_CALLS = 8


@dataclass(frozen=True)
class Rung:
    # Only the healed history, which ends in our note. Shown the refused call as well, a weak model copies it.
    bare: bool = False
    salvage: bool = False  # the last ask: no tools, and only for the findings so far


def ladder(verdict: Verdict, policy: Policy, spent: int, *, noted: bool, salvage: bool) -> Iterator[Rung]:
    """`spent` counts this conversation's earlier recoveries. `noted` says that the healed history ends in a note."""
    # Past a cap every call is refused, so there is nothing to try.
    worth_trying = verdict.rule not in caps.RULES and spent < policy.recover.per_conversation
    tries = policy.recover.tries if worth_trying else 0
    yield from (Rung(bare=attempt == 1 and noted and verdict.rule != "runaway") for attempt in range(1, tries + 1))
    if salvage:
        yield Rung(salvage=True)


def ask_again(dialect: Dialect, body: Json, refused: Turn, verdict: Verdict, rung: Rung) -> Json:
    """The note is the refused call's result: a user or system message there breaks templates and their caches."""
    if rung.bare:
        return body
    steps = [Step(_with_id(step.call)) for step in refused.steps[:_MOST_CALLS]]
    text = clip(shorten(refused.text))
    turn = Turn(text if steps or text.strip() else "\u2026", steps)
    if rung.salvage:
        asked = dialect.follow_up(body, turn, nudges.SALVAGE)
        return {key: value for key, value in asked.items() if key not in _TOOL_KEYS}
    runaway = verdict.rule == "runaway"
    return dialect.follow_up(body, turn, nudges.RUNAWAY if runaway else nudges.nudge(verdict.reason))


def _with_id(call: Call) -> Call:
    # Some templates insist on ids of nine letters and digits.
    return replace(call, id=call.id or secrets.token_hex(5)[:9])
