"""A minimal agent that wakes up in a loop, and the tools that answer it."""

import json
import os
import secrets

import httpx

from bench.recovery.contexts import Context, Json
from bench.recovery.labels import calls_of, stuck_call
from bench.recovery.tap import Tap

REPEATS = 5  # the default policy refuses the sixth


def calling(name: str, arguments: str) -> Json:
    call = {"id": secrets.token_hex(5)[:9], "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": "", "tool_calls": [call]}


class Agent:
    """Each has its own session and call ids, so the proxy takes it for a conversation of its own."""

    def __init__(self, context: Context, tap: Tap, model: str, max_tokens: int) -> None:
        self.context, self.tap = context, tap
        self.history: list[Json] = [{"role": "user", "content": context.task}]
        self._headers = {"X-Session-Id": secrets.token_hex(8)}
        if key := os.environ.get("API_KEY"):
            self._headers["Authorization"] = f"Bearer {key}"
        # No seed: a second ask would reuse it, and make the same draws as the first.
        self._request = {"model": model, "temperature": 0.7, "top_p": 0.95, "max_tokens": max_tokens}
        self._request["tools"] = [tool.spec for tool in context.tools]
        for _ in range(REPEATS):
            self._act_on(calling(*stuck_call(context)))

    def run(self, url: str, steps: int) -> list[Json]:
        """For each step, the reply that the client got and the asks that the server got."""
        chat, record = f"{url}/v1/chat/completions", []
        for _ in range(steps):
            body = self._request | {"messages": self.history}
            reply = httpx.post(chat, json=body, headers=self._headers, timeout=None, trust_env=False)
            message = reply.json()["choices"][0]["message"] if reply.is_success else {"error": reply.text[:300]}
            record.append({"message": message, "asks": self.tap.take()})
            if "error" in message or not self._act_on(message):
                break
        return record

    def _act_on(self, message: Json) -> bool:
        """Returns whether the run goes on. It ends with an answer, or with a call that the token limit cut."""
        calls = calls_of(message)
        if not all(_parses(arguments) for _, arguments in calls):
            return False
        written = message.get("tool_calls") or []
        said = {"role": "assistant", "content": message.get("content") or ""}
        self.history.append(said | {"tool_calls": written} if written else said)
        for entry, call in zip(written, calls, strict=True):
            self.history.append({"role": "tool", "tool_call_id": entry["id"], "content": self._result(*call)})
        return bool(calls)

    def _result(self, name: str, arguments: str) -> str:
        if (name, arguments) == stuck_call(self.context):
            return self.context.result
        return self.context.way.result if self.context.way.taken(name, arguments) else "Error: not found"


def _parses(arguments: str) -> bool:
    try:
        json.loads(arguments)
    except ValueError:
        return False
    return True
