"""A parent that starts one sub-agent after another, each of which is stopped, is a loop too.

Its history shows their refusals: as the results of a tool, or as messages where the agents share one history.
"""

from collections.abc import Sequence

from proxy.conversation import Event, Prompt, Step, Turn
from proxy.conversation.notes import STOPPED, refusal_in
from proxy.detect.verdict import Verdict

RULE = "children"
_MOST = 5
_LOOK_BACK = 96  # events
_END = 2000  # characters. A refusal ends what a child says, and a file that quotes one goes on.


def is_stopped(text: str | None) -> bool:
    return text is not None and STOPPED in text[-_END:]


def by_tool(events: Sequence[Event]) -> dict[str, Verdict]:
    """The tools whose last few results were all refusals."""
    stopped: dict[str, list[Step]] = {}
    worked = set()
    for event in reversed(events[-_LOOK_BACK:]):
        for step in reversed(event.steps) if isinstance(event, Turn) else ():
            if step.result is not None and (name := step.call.name) not in worked:
                if is_stopped(step.result):
                    stopped.setdefault(name, []).append(step)
                else:
                    worked.add(name)
    return {name: _verdict(steps[::-1]) for name, steps in stopped.items() if len(steps) >= _MOST}


def in_messages(events: Sequence[Event]) -> Verdict | None:
    """Counts back to the last answer in words. A refusal that a prompt follows was this agent's own."""
    count, following = 0, None
    for event in reversed(events[-4 * _LOOK_BACK :]):
        if isinstance(event, Prompt):
            count += is_stopped(event.text)
        elif refusal_in(event):
            count += not isinstance(following, Prompt)
        elif count and not event.steps and not isinstance(following, Prompt):
            break
        following = event
    return _verdict([]) if count >= _MOST else None


def _verdict(steps: list[Step]) -> Verdict:
    reason = f"The last {max(len(steps), _MOST)} sub-agents that it started were each stopped."
    return Verdict(RULE, reason, tuple(steps), pattern=frozenset({RULE}))
