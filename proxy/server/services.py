"""What all requests share."""

import asyncio
from collections.abc import Coroutine

from proxy.config.settings import Settings
from proxy.judge.live import LiveJudge
from proxy.memory.opening import open_store
from proxy.memory.service import Memory
from proxy.report.archive import Archive
from proxy.report.archiver import Archiver
from proxy.report.metrics import Metrics
from proxy.report.reporter import Reporter
from proxy.server.upstream import Upstream, shown


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings  # replaced as a whole when the file changes; a request keeps the one it began with
        self.settings_problem: str | None = None  # why the file is not, or not wholly, in force
        self.metrics = Metrics()
        forgot, trouble = self.metrics.forgotten.labels("memory_mb"), self.metrics.fail_opens.labels("store")
        self.store = open_store(settings, forgot.inc, trouble.inc)
        self._tasks: set[asyncio.Task[None]] = set()
        self.reporter = Reporter(self.metrics, self.store)
        self.upstream = Upstream()
        self.memory = Memory(self.store, self.metrics.forgotten.labels("conversations").inc)
        self.judge = LiveJudge(self.memory, self.reporter)
        self.archive = Archive(settings.state_dir)
        self.archiver = Archiver(self.archive, self.memory, lambda: self.settings)
        self.memory.listeners.append(self.archiver.note)
        self.reporter.listeners.append(self.archiver.incident)
        self.spawn(self.archiver.run())

    @property
    def shown_upstream(self) -> str:
        return shown(self.settings.upstream)

    def spawn(self, work: Coroutine[None, None, None]) -> None:
        """Run something in the background until it ends or the proxy does."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def close(self) -> None:
        await self.reporter.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.archiver.close()
        await self.upstream.close()
        await self.store.close()
