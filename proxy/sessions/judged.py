"""`replay --judge`: asks the judge at the steps where the proxy would, and waits for each answer."""

from dataclasses import dataclass, field

from proxy.breaker.breaker import Breaker
from proxy.breaker.state import State
from proxy.config.policy import Judge, Policy
from proxy.conversation import Conversation, Turn
from proxy.judge import brief as judge_brief
from proxy.judge import model as judge_model
from proxy.sessions.walk import Stop


@dataclass
class Judged:
    asked: int = 0
    failures: list[str] = field(default_factory=list)
    flagged_at: int | None = None  # the reply after which the judge first saw a loop
    reason: str | None = None
    stop: Stop | None = None  # the reply after that, if the judge may stop


async def hear(conversation: Conversation, policy: Policy, judge: Judge, before: Stop | None) -> Judged:
    """Goes as far as the first flag, or the rules' own stop."""
    judged, docket, state = Judged(), judge_brief.Docket(), State(policy)
    for at, event in enumerate(conversation.events):
        if before and event is before.turn:
            break
        if isinstance(event, Turn):
            breaker = Breaker(state)
            docket.allowed = docket.allowed or judge_brief.is_allowed(breaker)
            if brief := judge_brief.due(breaker, judge, docket):
                docket.steps = state.tally.lifetime
                docket.asked = judged.asked = judged.asked + 1
                try:
                    if verdict := await judge_model.ask(judge, brief):
                        judged.flagged_at, judged.reason = event.at, verdict.reason
                        if judge.action == "stop" and (turn := _refused(conversation, at, state)):
                            judged.stop = Stop(turn, verdict.rule, verdict.reason)
                        break
                except judge_model.NoVerdict as error:
                    judged.failures.append(str(error))
        state.feed(event)
    return judged


def _refused(conversation: Conversation, at: int, state: State) -> Turn | None:
    """The turn after the one at `at`, unless a person speaks in between, which lifts a stop."""
    heard = state.tally.heard
    state.feed(conversation.events[at])
    for event in conversation.events[at + 1 :]:
        if isinstance(event, Turn):
            return event if state.tally.heard == heard else None
        state.feed(event)
    return None
