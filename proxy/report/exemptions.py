"""The narrowest entries for `exempt_tools` under which a verdict would not have been given."""

import contextlib
import glob
import json
import os
from collections.abc import Sequence

from proxy import detect
from proxy.conversation import Call
from proxy.conversation.masking import PLACEHOLDER
from proxy.detect.calls import command_in
from proxy.report import excerpts

# With more different calls of one tool than this, the next one would differ again.
_MOST_NAMED = 8
_LONG_VALUE, _VALUE_START = 100, 60
_WILDCARD = "\ue000"  # stands for `*` while the rest is escaped


def narrowest(calls: Sequence[Call]) -> list[str]:
    by_tool: dict[str, dict[str, int]] = {}
    for call in calls:
        counts = by_tool.setdefault(call.name[:200], {})
        arguments = _abridged(PLACEHOLDER.sub(_WILDCARD, excerpts.safe(call.arguments)))
        entry = detect.exemption_for(Call(call.name[:200], arguments)).replace(_WILDCARD, "*")
        counts[entry] = counts.get(entry, 0) + 1
    return [entry for tool, counts in by_tool.items() for entry in _covering(tool, counts)]


def _abridged(arguments: str) -> str:
    """An entry is short, and a file's content must not crowd out its name."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(arguments), dict) and len(fields) > 1 and command_in(fields) is None:
            long = {key: value for key, value in fields.items() if isinstance(value, str) and len(value) > _LONG_VALUE}
            return json.dumps(fields | {key: value[:_VALUE_START].rstrip() + _WILDCARD for key, value in long.items()})
    return arguments


def _covering(tool: str, counts: dict[str, int]) -> list[str]:
    """Calls that came back are named. Ever new ones are covered by the words that they all begin with."""
    if len(counts) == 1 or (len(counts) <= _MOST_NAMED and max(counts.values()) > 1):
        return list(counts)
    shared = os.path.commonprefix(list(counts))  # noqa: RUF071
    end = max(shared.rfind(" "), shared.rfind("/"))
    return [f"{shared[: end + 1]}*)" if end > shared.find("(") else glob.escape(tool)]
