"""pi: a header, then a tree of entries. The first version had no ids, and is one line of descent."""

from collections.abc import Iterator
from pathlib import Path

from proxy.dialects.protocol import Json
from proxy.sessions.history import Entry, History
from proxy.sessions.session import Session, skip
from proxy.sessions.tree import Tree

_NEVER_SENT_AGAIN = ("error", "aborted")


class PiLog:
    def __init__(self, path: str) -> None:
        self._history, self._tree = History("pi", Path(path).stem), Tree()

    @staticmethod
    def recognises(record: Json) -> bool:
        kind = record.get("type")
        return (kind == "session" and "cwd" in record) or (kind == "message" and "parentId" in record)

    def add(self, record: Json) -> None:
        history, kind = self._history, record.get("type")
        history.time = record.get("timestamp")
        if kind == "session":
            history.id, history.project = record.get("id", history.id), record.get("cwd", "")
            return
        entry = None
        if kind == "message":
            entry = self._message(record["message"])
        elif kind in ("compaction", "branch_summary", "custom_message"):
            entry = history.prompt(record.get("summary", record.get("content")), by_person=False)
        self._tree.add(record.get("id"), record.get("parentId"), entry)

    def _message(self, message: Json) -> Entry | None:
        history, role = self._history, message["role"]
        if role == "user":
            return history.prompt(message["content"])
        if role == "toolResult":
            history.result(message["toolCallId"], message.get("content"))
        if role != "assistant" or message.get("stopReason") in _NEVER_SENT_AGAIN:
            return None
        history.model = message.get("model") or history.model
        reply = history.reply()
        reply.used(*map((message.get("usage") or {}).get, ("input", "output", "cacheRead", "cacheWrite")))
        for block in message["content"]:
            if block["type"] == "toolCall":
                reply.call(block["name"], block.get("arguments"), block["id"])
            elif block["type"] == "text":
                reply.say(block["text"])
            elif block["type"] == "thinking":
                reply.think(block["thinking"])
            else:
                skip(block)
        return reply.entry

    def sessions(self) -> Iterator[Session]:
        yield self._history.session(self._tree.branch())
