"""Runs the proxy under uvicorn."""

import logging
import socket
from typing import Any

import uvicorn

from proxy import __version__
from proxy.loading import BadSettings, Source
from proxy.server import upstream
from proxy.server.app import App
from proxy.settings import Settings

log = logging.getLogger("loopbreak")


def configure(app: Any, settings: Settings) -> uvicorn.Config:
    return uvicorn.Config(
        app,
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
        raise BadSettings(f"cannot listen on {where}: {error.strerror}; set --host or --port") from None


def serve(source: Source) -> None:
    settings = source.load()
    _log_to_terminal()
    listening = listen(settings)
    host = "127.0.0.1" if settings.host in ("0.0.0.0", "::") else settings.host
    url = f"http://{f'[{host}]' if ':' in host else host}:{listening.getsockname()[1]}"
    print(f"loopbreak {__version__} guards {upstream.shown(settings.upstream)} (mode {settings.policy.mode}).")
    print(f"Point your agent at it:\n\n    export OPENAI_BASE_URL={url}/v1\n")
    # A token from the settings is a key, and stays out of logs. A browser sends no fragment to any server.
    sign_in = f"#token={source.made_token}" if settings.admin_token == source.made_token else ""
    print(f"Dashboard: {url}/_loopbreak/{sign_in}", flush=True)
    uvicorn.Server(configure(App(settings, source), settings)).run([listening])


def _log_to_terminal() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%H:%M:%S")
    log.setLevel(logging.INFO)
    # Breaking a reply off is how we pass on an upstream's death, and no fault of ours.
    logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing response" not in str(record.msg))
