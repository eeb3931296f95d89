"""For logs in which each record names its parent, so that one file holds every branch."""

from typing import Any

from proxy.sessions.history import Entry


class Tree:
    def __init__(self) -> None:
        self._nodes: list[tuple[int | None, Entry | None]] = []  # each with its parent's index
        self._indexes: dict[Any, int] = {}

    def __contains__(self, id: Any) -> bool:
        return id in self._indexes

    def add(self, id: Any, parent_id: Any, entry: Entry | None) -> None:
        """Where the parent's line was lost, or there are no ids, a record follows the one before it."""
        is_root = not self._nodes or (id is not None and parent_id is None)
        parent = None if is_root else self._indexes.get(parent_id, len(self._nodes) - 1)
        if id is not None:
            self._indexes[id] = len(self._nodes)
        self._nodes.append((parent, entry))

    def branch(self) -> list[Entry]:
        """What led to the last message, oldest first."""
        at = next((at for at in reversed(range(len(self._nodes))) if self._nodes[at][1]), None)
        entries = []
        while at is not None:
            at, entry = self._nodes[at]
            if entry:
                entries.append(entry)
        return list(dict.fromkeys(reversed(entries)))
