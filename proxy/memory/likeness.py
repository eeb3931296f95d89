"""How well a request fits a link when the harness has changed the history or the reply. Zero is not at all."""

from proxy.conversation import Turn
from proxy.memory import folded
from proxy.memory.records import Link
from proxy.memory.request import KeyedRequest, random_id

_SAME_TASK = 100  # outweighs all else


def score(request: KeyedRequest, link: Link) -> int:
    if request.last is None:
        return 0
    if link.shape.whole == request.shape.before:
        return _changed_reply(request, request.last, link.reply)
    return _changed_history(request, request.last, link)


def _changed_reply(request: KeyedRequest, last: Turn, reply: Turn | None) -> int:
    if reply is None:
        return 1  # the client may have kept half of it
    if reply.steps and last.steps:
        # Other calls than we delivered: only a random id before them rules out another agent.
        return any(random_id(turn) for _, turn in request.latest_turns(2)[1:])
    return 1 + sum(words in last.text for words in [*folded.mentions(reply), reply.text.strip()])


def _changed_history(request: KeyedRequest, last: Turn, link: Link) -> int:
    shape = request.shape
    if not last.steps and link.shape.before == shape.before:
        return 0  # the same examples, and another question
    if last.steps and link.reply and link.reply.steps and not (random_id(last) or random_id(link.reply)):
        sent, given = last.steps[0].call.id, link.reply.steps[0].call.id
        if sent and given and sent != given:
            return 0  # another agent's call in the same loop, further on or behind
    pairs = list(zip(shape.turns[1:], link.shape.turns, strict=False))
    # After a compaction, the oldest turn may be the summary.
    if any(ours[0] != theirs[0] for ours, theirs in pairs[: None if request.summary_at is None else -1]):
        return 0
    same_results = sum(ours == theirs for ours, theirs in pairs)
    if shape.opening:
        same_task = shape.opening in (link.shape.opening, link.beginning.opening)
        if not (same_task or request.caller.session) and request.last_at >= link.shape.length:
            return 0  # no window has slid, so this is another task that took the same steps
        return _SAME_TASK * same_task + same_results + bool(request.caller.session and pairs)
    return same_results + bool(request.caller.session or last.steps)  # a window has left the task behind
