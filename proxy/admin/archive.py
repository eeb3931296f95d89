"""The latest incidents: those in the store, and those at the end of the log, which outlives a restart."""

import asyncio
from collections.abc import Hashable, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from proxy.admin.schema import Incident
from proxy.config.settings import MB
from proxy.report.incidents import INCIDENTS, KEPT
from proxy.server.services import Services

_TAIL_BYTES = 2 * MB


class Filed(NamedTuple):
    """A line, with what it is found by. Parsed lines would take several times the memory."""

    time: datetime
    names: tuple[str, str | None]  # its conversation and its session
    line: bytes

    def read(self) -> Incident:
        return Incident.model_validate_json(self.line)


class Archive:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._filed: dict[bytes, Filed | None] = {}
        self._stamp: Hashable = None
        self._logged: list[bytes] = []
        self._alone = asyncio.Lock()

    async def latest(self) -> list[Filed]:
        """The latest first."""
        async with self._alone:
            stored = await self._services.store.members(INCIDENTS)
            return await asyncio.to_thread(self._merge, stored, self._services.settings.incident_log)

    def _merge(self, stored: list[bytes], log: Path | None) -> list[Filed]:
        known = self._filed
        self._filed = {line: known[line] if line in known else _file(line) for line in (*stored, *self._tail(log))}
        return sorted(filter(None, self._filed.values()), key=lambda filed: filed.time, reverse=True)[:KEPT]

    def _tail(self, log: Path | None) -> Iterable[bytes]:
        try:
            if log is None or not log.is_file():  # such as /dev/stdout
                return ()
            stat = log.stat()
            if (stamp := (log, stat.st_ino, stat.st_size, stat.st_mtime_ns)) != self._stamp:
                with log.open("rb") as file:
                    file.seek(max(0, stat.st_size - _TAIL_BYTES))
                    self._stamp, self._logged = stamp, file.read(_TAIL_BYTES).rsplit(b"\n", KEPT + 1)[-KEPT - 1 :]
        except OSError:
            return ()
        return reversed(self._logged)


def _file(line: bytes) -> Filed | None:
    try:
        incident = Incident.model_validate_json(line)
        time = datetime.fromisoformat(incident.time).astimezone(UTC)
    except (ValueError, OverflowError):  # torn, or not ours
        return None
    return Filed(time, (incident.conversation, incident.session), line)
