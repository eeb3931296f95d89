"""Follows a harness that sends no turns, but a fresh message at each step with the past folded into its text.

Such a message follows a link if it quotes that link's action more often than the link's own message did. A batch of
items from one template does not. What else is new in the message is the action's result.
"""

import re
from collections import Counter
from dataclasses import dataclass

from proxy.breaker import actions
from proxy.config import harnesses
from proxy.conversation import Turn
from proxy.memory.records import Link
from proxy.memory.request import KeyedRequest
from proxy.memory.store import Store

_EDGE = 48_000  # characters that are compared, at either end of a long message
_MOST_MENTIONS = 24
_STRING = re.compile(r'"((?:[^"\\\n]){3,200})"\s*[,}\]]')
_BREAK = re.compile(r"\n|[.;,] ")
_COUNTER = re.compile(
    r"(?i:step|turn|round|iteration|action)[\W_]{0,3}\d+(?: ?(?:of|/) ?\d+)?|^\W{0,2}\d+[.):]|\d\d?:\d\d(?::\d\d)?",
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
    words = [call.name for call in calls if call.name not in actions.UNNAMED] + [
        w for t in texts for w in _STRING.findall(t)
    ]
    words += [call.arguments[:80] for call in calls if len(call.arguments) > 2]
    return list(dict.fromkeys(words))[:_MOST_MENTIONS]


def hands_over(reply: Turn | None) -> bool:
    return reply is not None and any(step.call.name.startswith(harnesses.HANDOFFS) for step in reply.steps)


def keys(request: KeyedRequest) -> list[str]:
    """The key for the same agent's next message, and the one for the agent that it hands over to."""
    opening = request.events[0].text[:24] if request.events else ""
    return [
        request.key("fold", request.conversation.system[:200], _COUNTER.sub("", opening)[:12]),
        request.key("handoff"),
    ]


def text_key(link: str) -> str:
    return f"text:{link}"


def text_of(request: KeyedRequest) -> str:
    text = "\n".join(event.text for event in request.events)
    return text if len(text) <= 2 * _EDGE else f"{text[:_EDGE]}\n{text[-_EDGE:]}"


async def followed(store: Store, request: KeyedRequest, links: list[Link]) -> dict[str, Fold]:
    """The links that the request may follow, the most alike first."""
    if not links:
        return {}
    text = text_of(request)
    links = [link for link in links if hands_over(link.reply) or any(word in text for word in link.mentions)]
    found = []
    for link, raw in zip(links, await store.get(*(text_key(link.id) for link in links)), strict=True):
        before = (raw or b"").decode()
        if before and _follows(request, link, before, text):
            old, new = _pieces(before), _pieces(text)
            result = "" if hands_over(link.reply) else _news(new - old, link.mentions)
            told = [piece[:200] for piece in new - old if any(word in piece for word in _own_words(link.mentions))]
            found.append((sum(map(len, old - new)), link.id, Fold(result, told[:8] or link.told or [""])))
    return {id: fold for _, id, fold in sorted(found, key=lambda item: item[0])}


def _follows(request: KeyedRequest, link: Link, before: str, text: str) -> bool:
    counts = [(before.count(word), text.count(word)) for word in link.mentions]
    more = any(now > then for then, now in counts)
    if hands_over(link.reply):
        # The next agent has other instructions. It gets the past in prose, or only the task.
        same_task = request.shape.opening == link.beginning.opening != ""
        return request.shape.system != link.shape.system and (
            same_task or (more and _adds_to(before, text, anywhere=True))
        )
    if link.folded:  # a past of bounded length stops growing
        kept = "\n".join(_split(text))
        return (more or all(now == then for then, now in counts)) and any(piece in kept for piece in link.told)
    return more and _adds_to(before, text)


def _adds_to(before: str, text: str, *, anywhere: bool = False) -> bool:
    """Whether the two first differ by an insertion. Another task would have replaced something."""
    old, new = _split(before), _split(text)
    differs = next((one for one, other in zip(old, new, strict=False) if one != other), "")
    if anywhere:
        return max(old[:8], key=len) in "\n".join(new)
    return differs.rstrip(".") in "\n".join(new)


def _split(text: str) -> list[str]:
    return [piece.strip() for piece in _BREAK.split(_COUNTER.sub("", text))]


def _pieces(text: str) -> Counter[str]:
    return Counter(_split(text))


def _news(added: Counter[str], quoted: list[str]) -> str:
    """What was added, without the model's own words, which may differ at every step of a loop."""
    own = _own_words(quoted)
    return "\n".join(piece for piece in added if piece and piece not in own)


def _own_words(quoted: list[str]) -> set[str]:
    return {piece for word in quoted for piece in _split(word) if piece}
