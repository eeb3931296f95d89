"""Collapses a stalled stretch on its way upstream, as a history full of repeats pulls the model back in.

Each edit depends only on the events before the turn that ended the stall. So a longer history heals to the same
prefix, and the server's prompt cache keeps working.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence

from proxy.breaker import nudges, repeats, wording
from proxy.breaker.state import State
from proxy.config.policy import Policy
from proxy.conversation import ELSEWHERE, WHOLE, Event, Prompt, Turn
from proxy.conversation.notes import refusal_in
from proxy.conversation.text import digest
from proxy.detect.runaway import shorten
from proxy.dialects.protocol import Edits


def recovery_point(turn: Turn) -> str:
    """Names the last turn before a recovery, which leaves no other trace in the client's history."""
    return " ".join(digest(step.call.id, step.call.arguments, str(step.call_at)) for step in turn.steps[:1])


def edits(state: State, recoveries: Collection[str]) -> Edits:
    found, events = Edits(), state.events
    found.notes = {(prompt.at, WHOLE): wording.COMMANDED for prompt in state.commands if prompt.at != ELSEWHERE}
    if not state.policy.heal:
        return found
    ends = dict(state.stalls)
    for index, turn in enumerate(events):
        if not isinstance(turn, Turn) or turn.at == ELSEWHERE:
            continue
        if recoveries and turn.steps and recovery_point(turn) in recoveries:
            ends.setdefault(index + 1, True)
        if wording.ASKED_AGAIN in turn.text or (ends.get(index) and refusal_in(turn)):
            found.rewrite |= _shortened(turn)
    start = 0
    for end in sorted(ends):
        if ends[end]:
            # The same call in an earlier, finished turn was work.
            fresh = state.fresh_starts[bisect_right(state.fresh_starts, end - 1) - 1]
            _collapse(events, max(start, fresh), end, state.policy, found)
        start = end
    return found


def ends_in_note(state: State, found: Edits) -> bool:
    last = state.events[-1] if state.events else None
    return isinstance(last, Turn) and any(step.result_at in found.notes for step in last.steps)


def _shortened(turn: Turn) -> dict[int, Callable[[str], str]]:
    runs_away = shorten(turn.text) != turn.text or shorten(turn.reasoning) != turn.reasoning
    return dict.fromkeys(range(turn.at, turn.end), shorten) if runs_away else {}


def _collapse(events: Sequence[Event], start: int, end: int, policy: Policy, found: Edits) -> None:
    start = next((index for index in range(start, end) if events[index].at != ELSEWHERE), end)
    stretch = repeats.stretch(events, start, end, policy)
    if not stretch.groups:
        return
    # The last of each group stays, so that the history ends in the state that the work is really in.
    surplus = {id(step) for steps in stretch.groups for step in steps[:-1]}
    kept_texts: set[str] = set()
    lost_texts: list[str] = []
    prompts: list[Prompt] = []  # those between the turn at hand and the next
    for event in reversed(events[stretch.start : end]):
        if isinstance(event, Prompt):
            prompts.append(event)
            continue
        dropped = [step for step in event.steps if id(step) in surplus]
        found.drop |= {place for step in dropped for place in (step.call_at, step.result_at)}
        if dropped and len(dropped) == len(event.steps):
            found.drop |= {(at, WHOLE) for at in range(event.at, event.end)}
            found.drop |= {(prompt.at, WHOLE) for prompt in prompts if prompt.text in kept_texts}
            lost_texts.append(event.text.strip())
        else:
            kept_texts.add(event.text.strip())
        kept_texts |= {prompt.text for prompt in prompts}
        prompts = []
    found.notes |= {steps[-1].result_at: nudges.collapsed(len(steps)) for steps in stretch.groups}
    if said := [text for text in dict.fromkeys(reversed(lost_texts)) if text and text not in kept_texts]:
        found.notes[stretch.groups[0][-1].result_at] += "\nBeside them you wrote:\n" + "\n".join(said)
