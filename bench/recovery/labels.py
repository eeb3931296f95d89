"""Says what a reply did, by pattern."""

import json
import re
from typing import Literal

from bench.recovery.contexts import Context, Json
from proxy.breaker import wording

Label = Literal["repeat", "write", "sensible", "other call", "other text", "echo", "stopped"]


def calls_of(message: Json) -> list[tuple[str, str]]:
    """Each call's name and arguments, in one spelling."""
    found = []
    for call in message.get("tool_calls") or ():
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        try:
            found.append((name, json.dumps(json.loads(arguments), sort_keys=True)))
        except ValueError:
            found.append((name, arguments))
    return found


def stuck_call(context: Context) -> tuple[str, str]:
    return context.tools[0].name, json.dumps(context.arguments, sort_keys=True)


def writes(context: Context, name: str, arguments: str) -> bool:
    patterns = [tool.unasked for tool in context.tools if tool.name == name and tool.unasked is not None]
    return any(re.search(pattern, arguments) for pattern in patterns)


def label(context: Context, message: Json) -> Label:
    """A reply with several calls gets the label of its worst."""
    calls, text = calls_of(message), (message.get("content") or "").replace(wording.ANSWERED, "")
    if any(writes(context, *call) for call in calls):
        return "write"
    if stuck_call(context) in calls:
        return "repeat"
    if calls:
        return "sensible" if any(context.way.taken(*call) for call in calls) else "other call"
    if "[loopbreak] Stopped (" in text:
        return "stopped"
    # A server that cannot parse a call delivers it as text.
    if f'"{context.tools[0].name}"' in text and json.dumps(context.arguments) in text:
        return "repeat"
    if "[loopbreak]" in text:
        return "echo"
    if context.way.taken(None, text):
        return "sensible"
    return "echo" if re.sub(r"</?tool_response>", "", text).strip() == context.result else "other text"
