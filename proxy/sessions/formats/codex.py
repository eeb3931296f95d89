"""Codex: the items of a Responses history, one a line, among events that repeat them for display."""

import glob
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from proxy import dialects
from proxy.dialects.history import parts_of
from proxy.dialects.protocol import Json
from proxy.sessions import files
from proxy.sessions.history import prompt_of, token_count, unix_time
from proxy.sessions.session import MALFORMED, Cost, Session, Unreadable, malformed

_FOLDERS = ("sessions", "archived_sessions")


class CodexLog:
    def __init__(self, path: str, forks: tuple[Path, ...] = ()) -> None:
        self._path, self._forks = path, forks
        self._header: Json = {}
        self._model = ""
        self._items: list[Json] = []
        self._costs: list[Cost] = []
        self._person_turns: list[int] = []
        self._latest_reply = Cost()
        self._problems: list[Unreadable] = []

    @staticmethod
    def recognises(record: Json) -> bool:
        return record.get("type") in ("session_meta", "response_item") and "payload" in record

    def add(self, record: Json) -> None:
        kind, payload = record.get("type"), record.get("payload")
        inherited = record.get("ordinal", 0) < (self._header.get("subagent_history_start_ordinal") or 0)
        if not isinstance(payload, dict) or inherited:
            return
        if kind == "session_meta" and not self._header:
            self._header = payload
            if (base := payload.get("history_base")) and not payload.get("subagent_history_start_ordinal"):
                self._inherit(base)
        elif kind == "turn_context":
            self._model = payload.get("model", self._model)
        elif kind == "response_item" and not (record.get("metadata") or {}).get("compaction_output"):
            self._item(payload, unix_time(record.get("timestamp")))
        elif kind == "token_usage_record":
            self._used(payload.get("usage"))
        elif payload.get("type") == "token_count":
            self._used((payload.get("info") or {}).get("last_token_usage"))
        elif payload.get("type") == "thread_rolled_back" and (undone := payload["num_turns"]) and self._person_turns:
            at = self._person_turns[-undone:][0]
            del self._items[at:], self._costs[at:], self._person_turns[-undone:]

    def _item(self, item: Json, time: float | None) -> None:
        kinds = (item.pop("internal_chat_message_metadata_passthrough", None) or {}).get("content_item_kinds")
        item.pop("encrypted_content", None)
        self._costs.append(cost := Cost(time))
        if item.get("role") == "user":
            by_person = not kinds or "user.text" in kinds
            item["content"] = prompt_of(item.get("content"), by_person=by_person).parts
            self._person_turns += [len(self._items)] * by_person
        elif isinstance(item.get("output"), list):
            item["output"] = parts_of(item["output"])  # without the bytes of its images
        elif item.get("role") == "assistant" or item.get("type", "").endswith("_call"):
            self._latest_reply = cost
        self._items.append(item)

    def _used(self, usage: Any) -> None:
        """Each count can come twice, and that of a compaction belongs to no reply."""
        if usage and self._latest_reply.tokens is None:
            self._latest_reply.tokens = token_count(usage.get("input_tokens"), usage.get("output_tokens"))

    def _inherit(self, base: Json) -> None:
        """A fork does not hold its past, but names the thread that does."""
        path = Path(self._path).resolve()
        home = next((parent.parent for parent in path.parents if parent.name in _FOLDERS), None)
        pattern = f"rollout-*{glob.escape(Path(base['thread_id']).name)}.jsonl*"
        found = (
            [match for name in _FOLDERS for match in (home / name).rglob(pattern)]
            if home
            else path.parent.glob(pattern)
        )
        try:
            source = next(match for match in found if match not in (path, *self._forks))
            past = CodexLog(str(source), (path, *self._forks))
            for count, record in enumerate(files.records(str(source))):
                if isinstance(record.value, dict):
                    if record.value.get("ordinal", count) >= base["end_ordinal_exclusive"]:
                        break
                    past.add(record.value)
        except (StopIteration, *files.FAILURES):
            self._problems.append(Unreadable(self._path, f"its start, in thread {base['thread_id']}, cannot be read"))
        else:
            self._items, self._costs, self._person_turns = past._items, past._costs, past._person_turns
            self._model, self._problems = past._model, past._problems

    def sessions(self) -> Iterator[Session | Unreadable]:
        yield from self._problems
        try:
            system = (self._header.get("base_instructions") or {}).get("text")
            conversation = dialects.BY_NAME["responses"].read({"input": self._items, "instructions": system})
        except MALFORMED as error:
            yield malformed(self._path, error)
            return
        starts = [*(event.at for event in conversation.events), len(self._items)]
        costs = [_sum(self._costs[start:end]) for start, end in pairwise(starts)]
        id, project = self._header.get("id", Path(self._path).stem), str(self._header.get("cwd", ""))
        yield Session(id, str(self._model), conversation, "codex", project, costs)


def _sum(costs: list[Cost]) -> Cost:
    ended = max((cost.ended for cost in costs if cost.ended), default=None)
    return Cost(ended, token_count(*(cost.tokens for cost in costs)))
