"""Collapses a stalled stretch on its way upstream, as a history full of repeats pulls the model back in.

Each edit depends only on the events before the turn that ended the stall. So a longer history heals to the same
prefix, and the server's prompt cache keeps working. Whatever line the repeats alone had goes into the note that
stands for them, since what the rules take for noise may be an id that the model will need.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence

from proxy.breaker import nudges, repeats, wording
from proxy.breaker.state import State
from proxy.config.policy import Policy
from proxy.conversation import ELSEWHERE, WHOLE, Event, Prompt, Turn
from proxy.conversation.notes import refusal_in
from proxy.conversation.text import digest
from proxy.detect.runaway import shorten
from proxy.dialects.protocol import Edits

_ADDED_NOTE = "\n\n[loopbreak] "


def recovery_point(turn: Turn) -> str:
    """Names the last turn before a recovery, which leaves no other trace in the client's history."""
    return " ".join(digest(step.call.id, step.call.arguments, str(step.call_at)) for step in turn.steps[:1])


def edits(state: State, recoveries: Collection[str]) -> Edits:
    found, events = Edits(), state.events
    found.notes = {(prompt.at, WHOLE): wording.COMMANDED for prompt in state.commands if prompt.at != ELSEWHERE}
    # Where a reply is a list of items, a note of ours is a message of its own.
    several = (turn for turn in events if type(turn) is Turn and turn.end - turn.at > 1)
    found.join = [range(turn.at, turn.end) for turn in several if _ADDED_NOTE in turn.text]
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
    lost_texts: list[str] = []  # the latest first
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
            lost_texts += [event.text, event.reasoning]
        else:
            kept_texts |= {event.text, event.reasoning}
        kept_texts |= {prompt.text for prompt in prompts}
        prompts = []
    said = _lines_missing(reversed(lost_texts), kept_texts)
    for *left_out, kept in stretch.groups:
        differing = _lines_missing((step.result or "" for step in left_out), [kept.result or ""])
        written = _lines_missing((step.call.arguments for step in left_out), [kept.call.arguments])
        found.notes[kept.result_at] = nudges.collapsed(len(left_out) + 1, differing, written + said)
        said = []


def _lines_missing(texts: Iterable[str], kept: Iterable[str]) -> list[str]:
    have = {line.strip() for text in kept for line in text.splitlines()}
    lines = (line.strip() for text in dict.fromkeys(texts) for line in text.splitlines())
    return [line for line in dict.fromkeys(lines) if line and line not in have]
