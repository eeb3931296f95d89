"""The smallest agent: it runs whatever the model calls, until the model answers in words."""

import json
from collections.abc import Callable
from typing import Any

from openai import AsyncOpenAI, DefaultAsyncHttpxClient

Shell = Callable[[str], str]
_TOOLS: Any = [
    {
        "type": "function",
        "function": {
            "name": "bash",
            "strict": True,  # older SDKs accumulate no other tool's calls
            "description": "Run a shell command.",
            "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
        },
    }
]


def client_for(url: str, **headers: str) -> AsyncOpenAI:
    # Loopback must not go through the user's HTTP_PROXY.
    direct = DefaultAsyncHttpxClient(trust_env=False)
    return AsyncOpenAI(base_url=f"{url}/v1", api_key="demo", http_client=direct, default_headers=headers)


async def work(client: AsyncOpenAI, model: str, messages: list[Any], shell: Shell, patience: int) -> str | None:
    """Adds to `messages`. Returns the model's answer, or None if it still calls tools after `patience` steps."""
    for _ in range(patience):
        async with client.chat.completions.stream(
            model=model, messages=messages, tools=_TOOLS, stream_options={"include_usage": True}
        ) as stream:
            message = (await stream.get_final_completion()).choices[0].message
        messages.append(message.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True))
        if not message.tool_calls:
            return message.content or ""
        for call in message.tool_calls:
            result = shell(json.loads(call.function.arguments)["command"])
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return None
