"""Judges each of the model's turns from the history before it, with the proxy's own guard and referee."""

from collections.abc import Callable
from dataclasses import dataclass

from proxy.breaker.breaker import Breaker
from proxy.breaker.choice import judge_turn
from proxy.breaker.state import State
from proxy.config.policy import Policy
from proxy.conversation import Conversation, Turn
from proxy.conversation.notes import refusal_in
from proxy.detect import prompts


@dataclass
class Stop:
    turn: Turn
    rule: str
    reason: str
    recorded: bool = False  # whether the history itself holds the refusal


def first_stop(conversation: Conversation, policy: Policy, tick: Callable[[], None] = lambda: None) -> Stop | None:
    state = State(policy)
    for event in conversation.events:
        aside = prompts.is_side_request(Conversation(state.events[-1:], conversation.system), policy)
        if isinstance(event, Turn) and not aside and (stop := _judge(Breaker(state), event)):
            return stop
        state.feed(event)
        tick()
    return None


def _judge(breaker: Breaker, turn: Turn) -> Stop | None:
    if refusal := refusal_in(turn):
        return Stop(turn, refusal[0], refusal[1].partition("): ")[2], recorded=True)
    verdict = judge_turn(breaker, turn)
    return Stop(turn, verdict.rule, verdict.reason) if verdict else None
