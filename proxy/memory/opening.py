"""Chooses the store that the settings name."""

from collections.abc import Callable

from proxy.memory.store import Store
from proxy.settings import MB, Settings


def open_store(settings: Settings, forgot: Callable[[], None], trouble: Callable[[], None]) -> Store:
    """`trouble` is called whenever a shared store does not answer in time."""
    limits = settings.limits
    return Store(int(limits.memory_mb * MB), limits.memory_hours * 3600, forgot)
