"""Claude Code: a tree of lines in the Messages API's form. A reply takes one line for each of its blocks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from proxy.dialects.history import text_of
from proxy.dialects.protocol import Json
from proxy.sessions.history import Entry, History
from proxy.sessions.session import Session, skip
from proxy.sessions.tree import Tree

_OLDER_BOOKKEEPING = ("summary", "file-history-snapshot")  # some files hold nothing else
_LOCAL_COMMANDS = ("<command-name>", "<local-command-stdout>")
_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")


class ClaudeLog:
    def __init__(self, path: str) -> None:
        self._name = Path(path).stem
        # Older versions keep the sub-agents' lines in their parent's file.
        self._agents: dict[Any, tuple[History, Tree]] = {}

    @staticmethod
    def recognises(record: Json) -> bool:
        message = record.get("message")
        is_message = "parentUuid" in record and isinstance(message, dict) and "content" in message
        is_bookkeeping = "type" in record and "sessionId" in record and not record.keys() & {"uuid", "message"}
        return is_message or is_bookkeeping or record.get("type") in _OLDER_BOOKKEEPING

    def add(self, record: Json) -> None:
        if "uuid" not in record and record.get("type") not in ("user", "assistant"):
            return
        parent = record.get("parentUuid") or record.get("logicalParentUuid")
        history, tree = self._agent(record, parent)
        if record["uuid"] in tree:  # a resumed session may write its past again
            return
        history.time, history.project = record.get("timestamp"), history.project or record.get("cwd", "")
        entry = None
        if record.get("type") == "assistant":
            entry = _reply(history, record)
        elif record.get("type") == "user":
            entry = _prompt(history, record)
        tree.add(record["uuid"], parent, entry)

    def _agent(self, record: Json, parent: Any) -> tuple[History, Tree]:
        name = None
        if record.get("isSidechain"):
            owners = (name for name, (_, tree) in self._agents.items() if name and parent in tree)
            name = record.get("agentId") or next(owners, record["uuid"])
        if name not in self._agents:
            id = f"agent-{name}" if name else record.get("sessionId", self._name)
            self._agents[name] = History("claude-code", id), Tree()
        return self._agents[name]

    def sessions(self) -> Iterator[Session]:
        for history, tree in self._agents.values() or [(History("claude-code", self._name), Tree())]:
            yield history.session(tree.branch())


def _blocks(record: Json) -> list[Json]:
    content = record["message"]["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


def _reply(history: History, record: Json) -> Entry | None:
    message = record["message"]
    if message.get("model") == "<synthetic>" or record.get("isApiErrorMessage"):
        return None
    history.model = message.get("model") or history.model
    reply = history.reply(message.get("id"))
    reply.used(*map((message.get("usage") or {}).get, _TOKENS))
    for block in _blocks(record):
        if block["type"] == "tool_use":
            reply.call(block["name"], block.get("input"), block["id"])
        elif block["type"] == "text":
            reply.say(block["text"])
        elif block["type"] == "thinking":
            reply.think(block["thinking"])
        else:
            skip(block)
    return reply.entry


def _prompt(history: History, record: Json) -> Entry | None:
    said = []
    for block in _blocks(record):
        if block["type"] == "tool_result":
            history.result(block["tool_use_id"], block.get("content"))
        else:
            said.append(block)
    if not said:
        return None
    notice = (record.get("origin") or {}).get("kind") == "task-notification"
    marked = notice or record.get("isMeta") or record.get("isCompactSummary")
    return history.prompt(said, by_person=not marked and not text_of(said).startswith(_LOCAL_COMMANDS))
