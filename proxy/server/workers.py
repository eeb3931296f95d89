"""Runs the proxy as several processes on one socket, under uvicorn's supervisor."""

import multiprocessing
import os
import signal
import socket
import tempfile
import threading

import uvicorn
from uvicorn.supervisors import Multiprocess

from proxy.config.loading import BadSettings
from proxy.report.metrics import SHARED_FOLDER


class _Supervisor(Multiprocess):
    def terminate_all(self) -> None:
        # Otherwise new connections would queue while the workers drain, and a balancer would not move on.
        for listening in self.sockets:
            listening.close()
        super().terminate_all()


def supervise(config: uvicorn.Config, listening: socket.socket, workers: int) -> None:
    """Replaces a worker that dies. Returns once a signal has come and all have drained."""
    config.workers, config.factory = workers, True
    # A worker cannot answer until it has imported everything, which takes a while on a busy machine.
    config.timeout_worker_healthcheck = 60
    try:
        counts = tempfile.TemporaryDirectory(prefix="loopbreak-metrics-")
    except OSError:
        raise BadSettings("--workers: workers add up their metrics in a temporary folder: set TMPDIR") from None
    with counts as folder:
        os.environ[SHARED_FOLDER] = folder  # prometheus-client reads it on import, so before a worker starts
        _Supervisor(config, [listening]).run()


def end_with_supervisor() -> None:
    """A worker whose supervisor was killed would hold the port for ever."""

    def wait() -> None:
        if supervisor := multiprocessing.parent_process():
            supervisor.join()
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=wait, daemon=True).start()
