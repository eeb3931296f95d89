"""Finds incidents in the archive, after adding those that it has not seen: other replicas', and an older log's."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from proxy.admin.backend import Backend
from proxy.admin.schema import Incident
from proxy.config.settings import MB
from proxy.conversation.masking import mask_json
from proxy.report import incidents

_TAIL_BYTES = 2 * MB


class IncidentFinder:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._log: Path | None = None  # the one that has been read
        self._shared: set[bytes] = set()
        self._copying = asyncio.Lock()

    async def latest(
        self, limit: int, *, search: str = "", name: str | None = None, key: str | None = None, since: float = 0
    ) -> tuple[list[Incident], int]:
        """The latest first, and how many match in all."""
        await self.copy()
        lines, total = await self._backend.archive.incidents(limit, search=search, name=name, key=key, since=since)
        found = [Incident.model_validate_json(line) for line in lines]
        if search or not self._backend.archiver.failing:
            return found, total
        # On a full disk, memory has the latest.
        newest = incidents.time_of(dict(found[0])) if found else since
        lost = [
            Incident.model_validate(one)
            for one in await asyncio.to_thread(_parsed, self._shared)
            if incidents.time_of(one) > newest
            and (name is None or name in (one["conversation"], one.get("session")))
            and key in (None, incidents.key_of(one))
        ]
        return [*sorted(lost, key=lambda one: one.time, reverse=True), *found][:limit], total + len(lost)

    async def copy(self) -> None:
        backend = self._backend
        async with self._copying:
            shared = set(await backend.memory.store.members(incidents.INCIDENTS))
            lines, self._shared = [*(shared - self._shared)], shared
            if (log := backend.settings.incident_log) != self._log:
                self._log = log
                lines += await asyncio.to_thread(_tail, log)
            for incident in await asyncio.to_thread(_parsed, lines) if lines else ():
                backend.archiver.incident(incident)
            await backend.archiver.flush()


def _tail(log: Path | None) -> list[bytes]:
    try:
        if log is None or not log.is_file():  # such as /dev/stdout
            return []
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
            return file.read(_TAIL_BYTES).removeprefix(BOM_UTF8).splitlines()
    except OSError:
        return []


def _parsed(lines: Iterable[bytes]) -> list[dict[str, Any]]:
    found = []
    for line in lines:
        try:
            incident = Incident.model_validate_json(line).model_dump(exclude_unset=True)
            incidents.key_of(incident)
        except (ValueError, OverflowError):  # cut off, or not ours
            continue
        found.append(mask_json(incident))  # version 0.1.0 masked nothing
    return found
