"""Who wrote a user message: a person, or the harness."""

import re

from proxy.config import harnesses
from proxy.config.policy import Policy
from proxy.conversation import IMAGE, Conversation, Prompt

# How far from either end of a message the mark of a summary may stand.
_EDGE = 400
_WRAPPER = re.compile("<({})>".format("|".join(map(re.escape, harnesses.WRAPPERS))))
# `opencode run` puts a message that has spaces in quotes.
_COMMAND = re.compile(r"""(["'`]?)loopbreak[ \t]+(allow|off|on)[.!]?\1""", re.IGNORECASE)
# An unknown harness's summary opens by saying that it is one. A person who asks for a summary does not match.
_ANY_SUMMARY = re.compile(
    r"(?:earlier|previous|prior|older) (?:messages|conversation|context|history|turns) "
    r"(?:were|was|ha(?:s|ve) been) (?:compacted|condensed|compressed|summari[sz]ed)"
    r"|^\W{0,3}(?:conversation[ _-]summary|compacted|summary of (?:the )?(?:earlier|previous|prior|conversation|work))",
    re.IGNORECASE,
)


def _unwrap(text: str) -> str:
    kept, at = [], 0
    while (opening := _WRAPPER.search(text, at)) and (closing := text.find(f"</{opening[1]}>", opening.end())) >= 0:
        kept.append(text[at : opening.start()])
        at = closing + len(opening[0]) + 1
    return ("".join(kept) + text[at:]).strip()


def _own_parts(prompt: Prompt) -> list[str]:
    parts = [own for part in prompt.parts if (own := _unwrap(part))]
    return [rest for part in parts if (rest := _after_resent_turn(part))] or parts


def _after_resent_turn(part: str) -> str:
    for opening, ending in harnesses.RESENT_TURNS:
        if part.startswith(opening) and ending in part:
            return part.rpartition(ending)[2].strip() if ending else ""
    return part


def own_text(prompt: Prompt) -> str:
    """The message without the reminders that a harness wraps around it."""
    return "\n".join(_own_parts(prompt))


def is_summary(prompt: Prompt, policy: Policy) -> bool:
    return any(_is_summary(part, prompt, policy) for part in _own_parts(prompt))


def _is_summary(part: str, prompt: Prompt, policy: Policy) -> bool:
    if len(part) < 60 and prompt.at > 2:
        return False  # too short to sum up, and too late to introduce a summary: a person may be asking for one
    edges = part[:_EDGE] + part[-_EDGE:]
    known = any(mark in edges for mark in harnesses.SUMMARIES + policy.summaries)
    return known or _ANY_SUMMARY.search(part, 0, 100) is not None


def is_hidden(prompt: Prompt, policy: Policy) -> bool:
    """Whether a harness is known to write this message by itself."""
    parts = _own_parts(prompt)
    # An image belongs to whoever wrote the words beside it.
    worded = [part for part in parts if not part.startswith(IMAGE)] or parts
    return all(_is_hidden(part, prompt, policy) for part in worded)


def _is_hidden(part: str, prompt: Prompt, policy: Policy) -> bool:
    return part.startswith(harnesses.HIDDEN_TURNS + policy.hidden_turns) or _is_summary(part, prompt, policy)


def command_of(prompt: Prompt, policy: Policy) -> str | None:
    """`allow`, `off` or `on`, if the message says `loopbreak` and that word, and nothing else."""
    if not policy.chat_commands:
        return None
    # Some harnesses put a summary or a notice of their own, and the person's next words, into one message.
    *before, last = _own_parts(prompt) or [""]
    match = _COMMAND.fullmatch(last)
    return match[2].lower() if match and all(_is_hidden(part, prompt, policy) for part in before) else None


def is_side_request(conversation: Conversation, policy: Policy) -> bool:
    """Whether the harness asks for a title, a summary or the like, and not for the agent's next step."""
    texts = [conversation.system.lstrip()]
    if conversation.events and isinstance(last := conversation.events[-1], Prompt):
        texts += _own_parts(last)[-1:]
    return any(text.startswith(harnesses.SIDE_REQUESTS + policy.side_requests) for text in texts)


def continues_side_request(conversation: Conversation, policy: Policy) -> bool:
    """Whether a side request has called a tool, and this brings the result."""
    last = next((event for event in reversed(conversation.events) if isinstance(event, Prompt)), None)
    return last is not None and is_side_request(Conversation([last]), policy)
