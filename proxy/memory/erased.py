"""What a compaction took out of a history: the remembered events that the request no longer has."""

from proxy.conversation import Event, Prompt, Turn
from proxy.conversation.text import digest
from proxy.detect import prompts
from proxy.memory import records
from proxy.memory.landmarks import Landmarks, signature
from proxy.memory.records import Card, Past


def anything(marks: Landmarks, card: Card) -> bool:
    """Whether the request's history begins otherwise than the conversation's last did."""
    new_summary = marks.head != card.head and (marks.summary_at is not None or not marks.has_turns)
    return marks.first != card.first or new_summary or again(marks, card)


def again(marks: Landmarks, card: Card) -> bool:
    """A loop can get the very same summary twice. Then only the history's length tells."""
    events = marks.conversation.events
    shrank = len(events) < card.length and marks.summary_at is not None
    return shrank and not any(isinstance(event, Turn) and event.steps for event in events)


def past(marks: Landmarks, card: Card, recent: Past, *, needs_overlap: bool) -> Past | None:
    """Makes `recent` fit in front of the request's events. None if it does not belong there."""
    recent.events += [records.unpack(card.reply)] if card.reply else []
    if again(marks, card) or not _join_on_turns(recent, marks.conversation.events):
        if needs_overlap:
            return None
        recent.skip = _old_events(marks, card)
    recent.events += [prompt for prompt in marks.prompts[: recent.skip] if prompts.is_summary(prompt, marks.policy)]
    return recent


def _join_on_turns(past: Past, events: list[Event]) -> bool:
    """If the request still has the latest turns that we remember, leave those to it."""
    ours = [(at, signature(e)) for at, e in enumerate(past.events) if isinstance(e, Turn)]
    theirs = [(at, signature(e)) for at, e in enumerate(events) if isinstance(e, Turn)]
    signatures = [mark for _, mark in theirs]
    # The client may have thrown the last reply away.
    if ours and ours[-1][1] not in signatures:
        ours.pop()
    if not ours or ours[-1][1] not in signatures:
        return False
    del theirs[len(signatures) - signatures[::-1].index(ours[-1][1]) :]
    while ours and theirs and ours[-1][1] == theirs[-1][1]:
        (cut, _), (skip, _) = ours.pop(), theirs.pop()
    if ours and any(isinstance(turn := events[at], Turn) and turn.steps for at, _ in theirs):
        return False  # the two histories differ further back
    past.skip = skip
    del past.events[cut:]
    return True


def _old_events(marks: Landmarks, card: Card) -> int:
    """How many events at the start of a compacted history are only the summary and prompts that we have counted."""
    events = marks.conversation.events
    end = len(marks.prompts) if marks.summary_at is None else marks.summary_at + 1
    for at, prompt in reversed(list(enumerate(marks.prompts[:end]))):
        if not prompts.is_hidden(prompt, marks.policy) and (at != marks.summary_at or len(prompt.parts) > 1):
            if digest(prompts.own_text(prompt)) not in (card.said, card.opening):
                return at  # a person has spoken since
            break
    # Some harnesses put the summary into the model's mouth, as the answer to a question.
    answered = end < len(events) and isinstance(turn := events[end], Turn) and not turn.steps
    return end + 1 if answered and isinstance(events[end - 1], Prompt) else end
