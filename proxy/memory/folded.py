"""Follows a harness that sends no turns, but a fresh message at each step with the past folded into its text.

Such a message follows a link if it quotes that link's action more often than the link's own message did. A batch of
items from one template does not. What else is new in the message is the action's result.
"""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache

from proxy.breaker import actions
from proxy.config import harnesses
from proxy.conversation import Turn
from proxy.conversation.notes import STOPPED
from proxy.detect import prompts
from proxy.memory import index
from proxy.memory.records import Link
from proxy.memory.request import KeyedRequest
from proxy.memory.store import Store

_EDGE = 48_000  # characters that are compared, at either end of a long message
_MOST_MENTIONS = 24
_MOST_COMPARED = 32  # links of each kind
_STRING = re.compile(r'"((?:[^"\\\n]){3,200})"\s*[,}\]]')
_BREAK = re.compile(r"\n|[.;,] ")
_STEP = re.compile(r"(?:step|turn|round|iteration)[\W_]{0,3}(\d{1,6})", re.IGNORECASE)
# What changes by itself: a step's number, the time, and the numbers that a browser gives a page's elements.
_COUNTER = re.compile(
    r"(?i:step|turn|round|iteration|action)[\W_]{0,3}\d+(?: ?(?:of|/) ?\d+)?|^\W{0,2}\d+[.):] "
    r"|(?<![\d.])\d\d?:\d\d(?::\d\d)?(?!\d)|\[(?:ref=\w)?\d+\]",
    re.MULTILINE,
)


@dataclass
class Fold:
    """What a message adds to the one before it."""

    result: str
    told: list[str]  # the pieces that tell of the last action


def mentions(reply: Turn) -> list[str]:
    """The words by which a folded past could tell of the reply's action. None if it has no action."""
    calls = [step.call for step in reply.steps] or actions.written_in(reply.text)
    texts = [reply.text, *(call.arguments for call in calls)] if calls else []
    words = [call.name for call in calls if call.name not in actions.UNNAMED]
    words += [word for text in texts for word in _STRING.findall(text, 0, 8000)]
    words += [call.arguments[:80] for call in calls if len(call.arguments) > 2]
    return list(dict.fromkeys(words))[:_MOST_MENTIONS]


def hands_over(reply: Turn | None) -> bool:
    return reply is not None and any(step.call.name.startswith(harnesses.HANDOFFS) for step in reply.steps)


def _key(request: KeyedRequest, kind: str) -> str:
    """An agent's messages all begin alike. The agent that it hands over to has other instructions."""
    if kind == "handoff":
        return request.key(kind)
    first, *rest = _split(request.events[0].text[:200]) if request.events else [""]
    is_tag = first.startswith("<") and first.endswith(">")
    return request.key(kind, request.conversation.system[:200], first, *rest[:is_tag])


def leave(store: Store, request: KeyedRequest, link: Link) -> list[str]:
    """If the next request could have this one's reply folded in, keep the text to compare. Returns the link's keys."""
    kind = "handoff" if hands_over(link.reply) else "folded" if link.folded else "fresh"
    if kind != "handoff" and (request.has_steps or request.previous_response or (kind == "fresh" and link.number)):
        return []
    if link.reply and link.usable:
        link.mentions = mentions(link.reply)
    if not link.mentions:
        return []
    store.put(text_key(link.id), _text(request).encode())
    return [_key(request, kind)]


def text_key(link: str) -> str:
    return f"text:{link}"


def _text(request: KeyedRequest) -> str:
    """Without the harness's known nudges, which are no result of the action."""
    shown = (e for e in request.events if isinstance(e, Turn) or not prompts.is_hidden(e, request.policy))
    text = "\n".join(event.text for event in shown)
    return text if len(text) <= 2 * _EDGE else f"{text[:_EDGE]}\n{text[-_EDGE:]}"


async def followed(store: Store, request: KeyedRequest) -> dict[str, Fold]:
    """The links that the request may follow, the most alike first."""
    keys = [*(_key(request, kind) for kind in ("fresh", "folded", "handoff")), request.key("ask", request.shape.whole)]
    fresh, folded, handoffs, identical = (await index.listed(store, keys)).values()
    samples = set(identical)
    ids = (
        [id for id in fresh[:_MOST_COMPARED] if id not in samples] + folded[:_MOST_COMPARED] + handoffs[:_MOST_COMPARED]
    )
    if not ids:
        return {}
    text = _text(request)
    links = [
        link
        for link in await index.links(store, ids)
        if hands_over(link.reply) or any(w in text for w in link.mentions)
    ]
    texts = await store.get(*(text_key(link.id) for link in links)) if links else []
    new, step = cache(lambda: _split(text)), cache(lambda: _step(text))
    found = []
    for link, raw in zip(links, texts, strict=True):
        if not raw:
            continue
        before = raw.decode()
        growth = [text.count(word) - before.count(word) for word in link.mentions]
        grew = max(growth, default=0) > 0
        if _quotes(request, link, grew, any(growth)) and _goes_on(request, link, old := _split(before), new()):
            added, own = Counter(new()) - Counter(old), _own_words(link.mentions)
            # The model's own words may differ at every step of a loop.
            result = "" if hands_over(link.reply) else "\n".join(piece for piece in added if piece and piece not in own)
            told = [piece[:200] for piece in added if any(word in piece for word in own)][:8] or link.told or [""]
            # Other agents with the same task fit too: above all one that was stopped, or is a step ahead.
            unlikely = ((link.outcome == "stopped") != (STOPPED in text), not grew, _step(before) + 1 != step())
            rank = (*unlikely, sum(map(len, Counter(old) - Counter(new()))), link.number)
            found.append((rank, link.id, Fold(result, told)))
    return {id: fold for _, id, fold in sorted(found, key=lambda item: item[0])}


def _quotes(request: KeyedRequest, link: Link, grew: bool, changed: bool) -> bool:
    """`grew` and `changed` are about how often the message has the words of the link's action."""
    if hands_over(link.reply):  # the next agent gets the past in prose, or only the task
        return request.shape.system != link.shape.system and (grew or _same_task(request, link))
    return grew or (link.folded and not changed)  # a bounded past stops growing


def _goes_on(request: KeyedRequest, link: Link, old: list[str], new: list[str]) -> bool:
    """Whether the message keeps what another task would have replaced."""
    kept = "\n".join(new)
    if hands_over(link.reply):
        return _same_task(request, link) or max(old[:8], key=len) in kept
    if link.folded:
        return any(piece in kept for piece in link.told)
    return next((one for one, other in zip(old, new, strict=False) if one != other), "").rstrip(".") in kept


def _same_task(request: KeyedRequest, link: Link) -> bool:
    return request.shape.opening == link.beginning.opening != ""


def _step(text: str) -> int:
    return max(map(int, _STEP.findall(text)), default=0)


def _split(text: str) -> list[str]:
    return [piece.strip() for piece in _BREAK.split(_COUNTER.sub("", text))]


def _own_words(quoted: list[str]) -> set[str]:
    return {piece for word in quoted for piece in _split(word) if piece}
