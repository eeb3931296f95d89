"""Chooses the store that the settings name. redis-py is imported only if they name a server."""

from collections.abc import Callable
from importlib.util import find_spec

from proxy.config.loading import BadSettings
from proxy.config.settings import MB, Settings
from proxy.memory.kept import Kept
from proxy.memory.store import Store


def check_store(settings: Settings) -> None:
    """Raises what can be known without connecting. A server that is down is no reason not to start."""
    if settings.memory == "local":
        return
    if not find_spec("redis"):
        raise BadSettings("memory: a shared store needs redis-py: pip install 'loopbreak[redis]'")
    from proxy.memory.connection import Connection

    try:
        Connection(settings.memory, 0, 0, 0)
    except ValueError:
        advice = "write redis://:PASSWORD@HOST:6379/0, with any of / ? # @ in the password percent-encoded"
        raise BadSettings(f"memory: the URL or one of its options is not valid: {advice}") from None


def open_store(settings: Settings, forgot: Callable[[], None], trouble: Callable[[], None]) -> Store:
    """`trouble` is called whenever a shared store does not answer in time."""
    limits = settings.limits
    bounds = int(limits.memory_mb * MB), limits.memory_hours * 3600, Kept(settings.state_dir, limits.state_days * 86400)
    if settings.memory == "local":
        return Store(*bounds, forgot)
    check_store(settings)
    from proxy.memory.shared import SharedStore

    return SharedStore(settings.memory, *bounds, forgot, trouble)
