"""The events to judge a request by: its own, with what the harness has edited, retold or erased put back."""

import operator
from dataclasses import dataclass, replace

from proxy.breaker import actions
from proxy.config import harnesses
from proxy.conversation import Event, Prompt, Step, Turn
from proxy.conversation.text import digest
from proxy.detect import clip, prompts
from proxy.detect.noise import LIMIT
from proxy.memory.chain import Found, Relation
from proxy.memory.request import KeyedRequest, signature

WINDOW = 128  # events: a little more than the rules look back


@dataclass
class History:
    known: list[Event]  # those that the link's tally has counted
    new: list[Event]
    intact: int | None  # for `Link.intact`


def needs_transcript(request: KeyedRequest, found: Found) -> bool:
    link = found.link
    return not is_unchanged(request, found) or (link.intact is not None and link.intact < WINDOW)


def is_unchanged(request: KeyedRequest, found: Found) -> bool:
    """Whether the request begins with exactly the history that the link's did."""
    if found.relation is Relation.RESENDS:
        return found.link.shape.whole in request.prefixes.values()
    extends = found.relation is Relation.EXTENDS and found.at == request.last_at
    return extends and found.link.shape.whole == request.shape.before


def of(request: KeyedRequest, found: Found, remembered: list[Event]) -> History:
    link, events = found.link, request.events
    if found.fold:
        return History(remembered, _answered(link.reply, found.fold.result) if link.usable else [], 0)
    if found.relation is Relation.REPLACES:
        old = 0 if request.previous_response else _summary_end(request, found)
        results = request.conversation.loose_results
        steps = [replace(s, result=results.get(s.call.id, s.result)) for s in link.reply.steps] if link.reply else []
        reply = [replace(link.reply, steps=steps)] if link.reply else []
        return History(remembered, [*reply, *_summaries(request, old), *events[old:]], len(events) - old)

    end = found.at if found.relation is Relation.EXTENDS else _resent_end(request, found)
    intact: int | None
    if needs_transcript(request, found):
        known, intact = _merged(request, remembered, end)
        intact = None if intact == end and len(known) == end and link.intact is None else intact
    else:
        known, intact = events[0 if link.intact is None else end - link.intact : end], link.intact
    if known and not isinstance(known[0], Prompt):
        known = [*request.head, *known]  # the task may ask for repeats
    new = events[end:]
    if found.relation is Relation.EXTENDS and link.reply and (told := _retold(link.reply, new)):
        return History(known, told, 0)
    return History(known, new, None if intact is None else intact + len(new))


def _resent_end(request: KeyedRequest, found: Found) -> int:
    """How many of the request's events the link's own request had."""
    if is_unchanged(request, found) or not found.link.shape.whole:  # the release kept no digest
        return min(found.link.shape.length, len(request.events))
    had = set(found.link.shape.tail)
    added = (at for at, mark in enumerate(request.shape.tail, request.last_at + 1) if mark not in had)
    return next(added, len(request.events))


def _merged(request: KeyedRequest, remembered: list[Event], end: int) -> tuple[list[Event], int]:
    """Lays the request's first `end` events over the remembered ones, turn by turn from the latest.

    Also says how many of the request's last events stand as they came.
    """
    events, laid, cut, skip = request.events, list[Event](), len(remembered), end
    intact_from = None
    while (ours := _turn_before(remembered, cut)) and (theirs := _turn_before(events, skip)):
        (our_at, our_turn), (their_at, their_turn) = ours, theirs
        if not _same(our_turn, their_turn):
            break
        was, now = remembered[our_at + 1 : cut], events[their_at + 1 : skip]
        changed = [event.text for event in was] != ["\n".join(map(clip, e.parts)) for e in now if isinstance(e, Prompt)]
        restored = _restored(our_turn, their_turn)
        if (restored is not their_turn or changed) and intact_from is None:
            intact_from = skip
        laid[:0] = [restored, *(was if changed else now)]
        cut, skip = our_at, their_at
    before = remembered[:cut]
    if not (found := _turn_before(before, cut)):
        if intact_from is None:  # nothing is changed, and memory reaches no further back than the request
            return events[:skip] + laid, end
    elif not any(isinstance(e, Prompt) and prompts.is_summary(e, request.policy) for e in before[found[0] + 1 :]):
        before += _summaries(request, skip)
    return before + laid, end - (skip if intact_from is None else intact_from)


def _turn_before(events: list[Event], end: int) -> tuple[int, Turn] | None:
    return next(((at, turn) for at in range(end - 1, -1, -1) if isinstance(turn := events[at], Turn)), None)


def _same(ours: Turn, theirs: Turn) -> bool:
    if not ours.steps or not theirs.steps:
        return not ours.steps and not theirs.steps and signature(ours)[-40:] == signature(theirs)[-40:]
    # Some harnesses clear old arguments too, so an id is enough.
    one, other = ours.steps[-1].call, theirs.steps[-1].call
    return one.name == other.name[:200] and ((one.id and one.id == other.id) or one.arguments == clip(other.arguments))


def _restored(ours: Turn, theirs: Turn) -> Turn:
    """Put back what placeholders stand for. What is too long to be one is left as it is."""
    steps = list(theirs.steps)
    for back, (was, now) in enumerate(zip(reversed(ours.steps), reversed(theirs.steps), strict=False), 1):
        if was.result is not None and was.result != now.result and len(now.result or "") <= LIMIT:
            steps[-back] = replace(now, result=was.result)
        if len(now.call.arguments) < len(was.call.arguments):
            steps[-back] = replace(steps[-back], call=was.call)
    return theirs if all(map(operator.is_, steps, theirs.steps)) else replace(theirs, steps=steps)


def _retold(reply: Turn, new: list[Event]) -> list[Event]:
    """The reply as steps, if the history tells its calls in prose and their results as user messages."""
    told, *answers = new
    if not isinstance(told, Turn) or told.steps or not all(isinstance(answer, Prompt) for answer in answers):
        return []
    named = reply.steps and reply.steps[0].call.name in told.text
    if not answers or not (named or any(mark in told.text for mark in harnesses.TOLD_CALLS)):
        return []
    result = "\n".join(answer.text for answer in answers)
    return _answered(reply, harnesses.TOLD_CALL_ID.sub("", result))


def _answered(reply: Turn | None, result: str) -> list[Event]:
    if not reply or not (calls := [step.call for step in reply.steps] or actions.written_in(reply.text)):
        return []
    return [replace(reply, text=reply.text if reply.steps else "", steps=[Step(call, result=result) for call in calls])]


def _summaries(request: KeyedRequest, end: int) -> list[Prompt]:
    return [prompt for prompt in request.head[:end] if prompts.is_summary(prompt, request.policy)]


def _summary_end(request: KeyedRequest, found: Found) -> int:
    """How many events at the start of a compacted history are only the summary and prompts that we have counted."""
    events, summary_at = request.events, request.summary_at
    end = len(request.head) if summary_at is None else summary_at + 1
    for at, prompt in reversed(list(enumerate(request.head[:end]))):
        if not prompts.is_hidden(prompt, request.policy) and (at != summary_at or len(prompt.parts) > 1):
            counted = (found.link.carried.said, found.link.beginning.opening)
            if digest(prompts.own_text(prompt)) not in counted:
                return at  # a person has spoken since
            break
    # Some harnesses put the summary into the model's mouth, as the answer to a question.
    answered = end < len(events) and isinstance(turn := events[end], Turn) and not turn.steps
    return end + 1 if answered and isinstance(events[end - 1], Prompt) else end
