"""The four APIs through their vendors' SDKs and stream accumulators, behind one small interface."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import anthropic
import ollama
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.real.servers import MODEL

Json = dict[str, Any]

# Enough for a call from a model that does not reason first.
MAX_TOKENS = int(os.environ.get("MAX_TOKENS") or (2048 if os.environ.get("GGUF") else 48))
TOOL = {"name": "get_weather", "description": "Get the weather in a city."}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTIONS = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]


@dataclass(frozen=True)
class Said:
    role: str
    text: str


@dataclass(frozen=True)
class Ran:
    """A call of the one tool, with its result."""

    arguments: Json
    result: str


@dataclass(frozen=True)
class Reply:
    text: str
    calls: list[tuple[str, Json]]
    end: str | None
    prompt_tokens: int


History = Sequence[Said | Ran]


def _written(history: History, step: Callable[[str, Ran], list[Json]]) -> list[Json]:
    messages = []
    for index, item in enumerate(history):
        messages += (
            step(f"call{index:05}", item) if isinstance(item, Ran) else [{"role": item.role, "content": item.text}]
        )
    return messages


def chat(url: str, history: History, stream: bool) -> Reply:
    def step(call_id: str, ran: Ran) -> list[Json]:
        function = {"name": TOOL["name"], "arguments": json.dumps(ran.arguments)}
        return [
            {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call_id, "content": ran.result},
        ]

    request = {
        "model": MODEL,
        "messages": _written(history, step),
        "tools": FUNCTIONS,
        "temperature": 0,
        "max_tokens": MAX_TOKENS,
    }
    with openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as client:
        if stream:
            # `.stream()` raises on a reply that reached the token limit, so its accumulator is fed directly.
            state = ChatCompletionStreamState()
            for chunk in client.chat.completions.create(**request, stream=True, stream_options={"include_usage": True}):
                state.handle_chunk(chunk)
            reply = state.current_completion_snapshot
        else:
            reply = client.chat.completions.create(**request)
    message = reply.choices[0].message
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or ()]
    return Reply(message.content or "", calls, reply.choices[0].finish_reason, reply.usage.prompt_tokens)


def responses(url: str, history: History, stream: bool) -> Reply:
    def step(call_id: str, ran: Ran) -> list[Json]:
        return [
            {"type": "function_call", "call_id": call_id, "name": TOOL["name"], "arguments": json.dumps(ran.arguments)},
            {"type": "function_call_output", "call_id": call_id, "output": ran.result},
        ]

    items = [
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": item["content"]}]}
        if item.get("role") == "assistant"
        else item
        for item in _written(history, step)
    ]
    tools = [TOOL | {"type": "function", "parameters": SCHEMA, "strict": False}]
    request = {"model": MODEL, "input": items, "tools": tools, "temperature": 0, "max_output_tokens": MAX_TOKENS}
    with openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0) as client:
        if stream:
            events = list(client.responses.create(**request, stream=True))
            reply = events[-1].response
            items = [event.item for event in events if event.type == "response.output_item.done"]
        else:
            reply = client.responses.create(**request)
            items = reply.output
    calls = [(item.name, json.loads(item.arguments)) for item in items if item.type == "function_call"]
    return Reply(reply.output_text, calls, reply.status, reply.usage.input_tokens)


def messages(url: str, history: History, stream: bool) -> Reply:
    def step(call_id: str, ran: Ran) -> list[Json]:
        use = {"type": "tool_use", "id": call_id, "name": TOOL["name"], "input": ran.arguments}
        return [
            {"role": "assistant", "content": [use]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": ran.result}]},
        ]

    request = {"model": MODEL, "messages": _written(history, step), "tools": [TOOL | {"input_schema": SCHEMA}]}
    request |= {"max_tokens": MAX_TOKENS, "extra_body": {"temperature": 0}}
    with anthropic.Anthropic(base_url=url, api_key="none", max_retries=0) as client:
        if stream:
            with client.messages.stream(**request) as events:
                reply = events.get_final_message()
        else:
            reply = client.messages.create(**request)
    text = "".join(block.text for block in reply.content if block.type == "text")
    calls = [(block.name, block.input) for block in reply.content if block.type == "tool_use"]
    return Reply(text, calls, reply.stop_reason, reply.usage.input_tokens + (reply.usage.cache_read_input_tokens or 0))


def ollama_chat(url: str, history: History, stream: bool) -> Reply:
    def step(_: str, ran: Ran) -> list[Json]:
        return [
            {"role": "assistant", "tool_calls": [{"function": {"name": TOOL["name"], "arguments": ran.arguments}}]},
            {"role": "tool", "tool_name": TOOL["name"], "content": ran.result},
        ]

    options = {"temperature": 0, "num_predict": MAX_TOKENS}
    with ollama.Client(url) as client:
        answer = client.chat(MODEL, _written(history, step), tools=FUNCTIONS, options=options, stream=stream)
        lines = list(answer) if stream else [answer]
    text = "".join(line.message.content or "" for line in lines)
    calls = [(c.function.name, dict(c.function.arguments)) for line in lines for c in line.message.tool_calls or ()]
    return Reply(text, calls, lines[-1].done_reason, lines[-1].prompt_eval_count or 0)


@dataclass(frozen=True)
class Api:
    route: str
    ask: Callable[[str, History, bool], Reply]
    end_of_turn: str


APIS = {
    "chat": Api("/v1/chat/completions", chat, "stop"),
    "responses": Api("/v1/responses", responses, "completed"),
    "messages": Api("/v1/messages", messages, "end_turn"),
    "ollama": Api("/api/chat", ollama_chat, "stop"),
}
