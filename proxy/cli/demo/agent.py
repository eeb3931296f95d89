"""The smallest agent: it runs whatever the model calls, until the model answers in words."""

import json
from collections.abc import Callable
from typing import Any

import httpx

Shell = Callable[[str], str]
_PARAMETERS = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
_TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": _PARAMETERS}}]


class ApiError(Exception):
    pass


def client_for(url: str, **headers: str) -> httpx.AsyncClient:
    # Loopback must not go through the user's HTTP_PROXY.
    return httpx.AsyncClient(base_url=f"{url}/v1", headers=headers, trust_env=False, timeout=None)


async def work(client: httpx.AsyncClient, model: str, messages: list[Any], shell: Shell, patience: int) -> str | None:
    """Adds to `messages`. Returns the model's answer, or None if it still calls tools after `patience` steps."""
    for _ in range(patience):
        request: dict[str, Any] = {"model": model, "messages": messages, "tools": _TOOLS}
        request |= {"stream": True, "stream_options": {"include_usage": True}}
        text, calls = await _ask(client, request)
        messages.append({"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {}))
        if not calls:
            return text
        for call in calls:
            result = shell(json.loads(call["function"]["arguments"])["command"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return None


async def _ask(client: httpx.AsyncClient, request: dict[str, Any]) -> tuple[str, list[Any]]:
    text, calls = "", {}
    async with client.stream("POST", "chat/completions", json=request) as response:
        if response.is_error:
            raise ApiError(await response.aread())
        async for line in response.aiter_lines():
            chunk = json.loads(line.removeprefix("data:")) if line.startswith("data: {") else {}
            if "error" in chunk:
                raise ApiError(chunk["error"])
            for delta in (choice["delta"] for choice in chunk.get("choices", ())):
                text += delta.get("content") or ""
                for part in delta.get("tool_calls") or ():
                    if part["index"] not in calls:
                        function = {"name": part["function"]["name"], "arguments": ""}
                        calls[part["index"]] = {"id": part["id"], "type": "function", "function": function}
                    calls[part["index"]]["function"]["arguments"] += part["function"].get("arguments", "")
    return text, list(calls.values())
