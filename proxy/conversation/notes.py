"""Knows our own refusal when a history brings it back. Histories store it, so how it begins is a stored format."""

import re

from proxy.conversation import Turn

STOPPED = "[loopbreak] Stopped ("
_REFUSAL = re.compile(re.escape(STOPPED) + r"([^()\n]{1,60})\):")


def refusal_in(turn: Turn) -> tuple[str, str] | None:
    """The rule and the whole paragraph, if the turn is a refusal."""
    if turn.steps or STOPPED not in turn.text:
        return None
    paragraph = turn.text.strip().replace("\r\n", "\n").rpartition("\n\n")[2].lstrip()
    match = _REFUSAL.match(paragraph)
    return (match[1], paragraph) if match else None
