"""What all requests share."""

from collections.abc import Callable

from proxy.detect.verdict import Verdict
from proxy.memory.store import Store
from proxy.server.upstream import Upstream
from proxy.settings import MB, Settings
from proxy.watch.metrics import Metrics
from proxy.watch.reporter import Reporter

Interrupt = Callable[[Verdict], None]


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings  # replaced as a whole when the file changes; a request keeps the one it began with
        self.metrics = Metrics()
        limits = settings.limits
        forgot = self.metrics.forgotten.labels("memory_mb").inc
        self.store = Store(int(limits.memory_mb * MB), limits.memory_hours * 3600, forgot)
        self.reporter = Reporter(self.metrics, self.store)
        self.upstream = Upstream()
        self.in_flight: dict[Interrupt, str] = {}  # how to end each guarded reply, and its conversation

    def interrupt(self, conversation: str, verdict: Verdict) -> None:
        """End this process's replies in a conversation."""
        for interrupt in [interrupt for interrupt, owner in self.in_flight.items() if owner == conversation]:
            interrupt(verdict)

    async def close(self) -> None:
        await self.upstream.close()
        await self.store.close()
