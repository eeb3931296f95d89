"""What the server hands to our own routes."""

from typing import Protocol

from proxy.config.settings import Settings
from proxy.memory.service import Memory
from proxy.report.archive import Archive
from proxy.report.archiver import Archiver
from proxy.report.metrics import Metrics
from proxy.report.reporter import Reporter


class Backend(Protocol):
    settings: Settings
    settings_problem: str | None
    metrics: Metrics
    memory: Memory
    reporter: Reporter
    archive: Archive
    archiver: Archiver

    @property
    def shown_upstream(self) -> str:
        """Its URL without a password."""
