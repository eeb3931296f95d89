"""Sits between the proxy and the server, and keeps the replies that the client never sees."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from bench.recovery.contexts import Json


@dataclass
class Tap:
    url: str = ""
    asks: list[Json] = field(default_factory=list)
    script: list[Json] = field(default_factory=list)  # messages to answer with before the server is asked again

    def take(self) -> list[Json]:
        taken, self.asks = self.asks, []
        return taken


def _summary(request: Json, reply: Json) -> Json:
    usage = reply.get("usage") or {}
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    return {
        "tools": "tools" in request,
        "message": reply["choices"][0]["message"],
        "prompt": usage.get("prompt_tokens"),
        "processed": None if cached is None else usage["prompt_tokens"] - cached,
    }


@contextmanager
def tapped(upstream: str) -> Iterator[Tap]:
    tap = Tap()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if tap.script:
                choice = {"index": 0, "message": tap.script.pop(0), "finish_reason": "tool_calls"}
                return self._send(200, json.dumps({"choices": [choice]}).encode())
            headers = {name: self.headers[name] for name in ("Content-Type", "Authorization") if name in self.headers}
            reply = httpx.post(upstream + self.path, content=body, headers=headers, timeout=None, trust_env=False)
            if reply.is_success:
                tap.asks.append(_summary(json.loads(body), reply.json()))
            return self._send(reply.status_code, reply.content)

        def _send(self, status: int, content: bytes) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        tap.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield tap
        finally:
            server.shutdown()
