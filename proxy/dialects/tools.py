"""The tools that a request offers, and whether it demands a call. The APIs differ too little here for a file each."""

from proxy.dialects.protocol import Json


def offered(body: Json) -> list[str]:
    """Their names, in order."""
    tools = (tool.get("function") or tool.get("custom") or tool for tool in body.get("tools") or ())
    return [str(tool.get("name")) for tool in (*tools, *(body.get("functions") or ()))]


def allows_one_call(body: Json) -> bool:
    choice = body.get("tool_choice")
    only_one = isinstance(choice, dict) and choice.get("disable_parallel_tool_use") is True
    return only_one or body.get("parallel_tool_calls") is False


def requires_call(body: Json) -> bool:
    choice = body.get("tool_choice") or body.get("function_call")
    if isinstance(choice, dict):
        choice = (choice.get("allowed_tools") or choice).get("mode") or choice.get("type") or "named"
    return choice not in (None, "auto", "none")
