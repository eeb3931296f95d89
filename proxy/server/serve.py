"""Runs the proxy under uvicorn."""

import contextlib
import gc
import logging
import socket
import sys
from functools import partial
from typing import Any

import uvicorn

from proxy import __version__
from proxy.config.loading import BadSettings, Source
from proxy.config.settings import Settings
from proxy.memory.opening import check_store
from proxy.server import upstream, workers
from proxy.server.app import App
from proxy.server.upgrade import Declining

log = logging.getLogger("loopbreak")
_UNSHARED = (
    "each worker has its own memory. Loops are still stopped, but these are not shared: the dashboard's view, an"
    " operator's stop and allow, what a compaction erased, previous_response_id, and the budgets for recoveries and"
    " the judge. Set `memory: redis://HOST` to share them."
)


def configure(app: Any, settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=Declining,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        # The upstream's own pass in their place.
        server_header=False,
        date_header=False,
        proxy_headers=False,
        # Well above clients' own expiry, or we would close a connection just as they reuse it.
        timeout_keep_alive=300,
        timeout_graceful_shutdown=settings.drain_seconds,
    )


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        where = f"{settings.host} port {settings.port}"
        why = str(error.strerror).partition(" (")[0]  # without the address again
        raise BadSettings(f"cannot listen on {where}: {why}; set --host or --port") from None


def serve(source: Source) -> None:
    settings = source.load()
    check_store(settings)
    _log_to_terminal()
    _tune_interpreter()
    listening = listen(settings)
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    url = f"http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}"
    print(f"loopbreak {__version__} guards {upstream.shown(settings.upstream)} (mode {settings.policy.mode}).")
    print(f"Point your agent at it:\n\n    export OPENAI_BASE_URL={url}/v1\n")
    # A token from the settings is a key, and stays out of logs. A browser sends no fragment to any server.
    sign_in = f"#token={source.made_token}" if settings.admin_token == source.made_token else ""
    print(f"Dashboard: {url}/_loopbreak/{sign_in}", flush=True)
    if settings.workers == 1:
        return uvicorn.Server(configure(App(settings, source), settings)).run([listening])
    if settings.memory == "local":
        log.warning(f"warning: {_UNSHARED}")
    make_app = partial(_worker, source, settings.model_dump(exclude_unset=True))
    return workers.supervise(configure(make_app, settings), listening, settings.workers)


def _worker(source: Source, at_start: dict[str, Any]) -> App:
    """Runs in the new process. `source` carries the token that was made for all."""
    _log_to_terminal()
    _tune_interpreter()
    workers.end_with_supervisor()
    # A worker that replaces another finds the file as it is now, which may be broken. A pipe cannot be read twice.
    if source.config and source.config.is_file():
        with contextlib.suppress(BadSettings):
            return App(source.load(), source)
    return App(Settings(**at_start), source)


def _log_to_terminal() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    log.setLevel(logging.INFO)
    uvicorns = logging.getLogger("uvicorn.error")
    uvicorns.setLevel(logging.INFO)
    uvicorns.addFilter(_worth_showing)


def _worth_showing(record: logging.LogRecord) -> bool:
    if record.levelno < logging.WARNING:  # a silent drain would look like a hang
        return "Waiting for connections" in str(record.msg)
    # Breaking a reply off is how we pass on an upstream's death, and no fault of ours.
    return "without completing response" not in str(record.msg)


def _tune_interpreter() -> None:
    # A long history is thousands of objects with no cycle among them. By default each would set off collections.
    gc.freeze()
    gc.set_threshold(20_000)
    # While a thread reads a huge request, the streams wait this long after each of their system calls.
    sys.setswitchinterval(0.0002)
