"""Counters for Prometheus."""

import os

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.multiprocess import MultiProcessCollector

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
_MOST_MODELS = 50


class Metrics:
    def __init__(self) -> None:
        self.registry = self._own = CollectorRegistry()
        if os.environ.get(SHARED_FOLDER):
            # Each worker counts in a file there, and whichever is asked adds up the files.
            self.registry = CollectorRegistry()
            MultiProcessCollector(self.registry)  # type: ignore[no-untyped-call]
        self._models: set[str] = set()
        self.requests = self._counter("requests", "Requests relayed. The API is `other` if not inspected.", "api")
        self.stops = self._counter("stops", "Loops found.", "rule", "model", "action")
        self.recoveries = self._counter("recoveries", "Replies that were asked for again.", "outcome")
        self.fail_opens = self._counter("fail_opens", "Times that something passed unjudged.", "cause")
        self.upstream_errors = self._counter("upstream_errors", "Upstream failures.", "kind")
        self.forgotten = self._counter("forgotten", "Entries dropped to stay within a limit.", "limit")
        self.reloads = self._counter("reloads", "Changes to the settings file.", "outcome")
        self.webhooks = self._counter("webhooks", "Incidents for the webhook.", "outcome")
        self.judged = self._counter("judged", "Times that the judge was due.", "outcome")
        self.held = Histogram(
            "loopbreak_held_seconds",
            "How long a reply was held back, if it was.",
            buckets=(0.01, 0.1, 1, 10, 60, 300),
            registry=self._own,
        )

    def _counter(self, name: str, about: str, *labels: str) -> Counter:
        return Counter(f"loopbreak_{name}", about, labels, registry=self._own)

    def model(self, name: str) -> str:
        """A label for a model. Clients choose the names, so only the first few get their own."""
        if len(self._models) < _MOST_MODELS:
            self._models.add(name)
        return name if name in self._models else "other"
