"""Starts llama-server, Ollama and the proxy on free ports, and stops them again."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import yaml

HERE = Path(__file__).resolve().parent
CACHE = HERE.parents[1] / ".cache" / "real"
MODEL = "local"


def _given_or_set_up(variable: str, part: str, path: str) -> str:
    if given := os.environ.get(variable):
        return given
    if (
        not (CACHE / path).exists()
        and subprocess.run([HERE / "setup.sh", part], env=_env(PYTHON=sys.executable)).returncode
    ):
        raise SystemExit(f"Could not set up {part}.")
    return str(CACHE / path)


def _gguf() -> Path:
    path = Path(_given_or_set_up("GGUF", "gguf", "smollm2-1.7b.gguf")).resolve()
    if not path.is_file():
        raise SystemExit(f"GGUF: there is no file {path}.")
    return path


def _is_smollm2(gguf: Path) -> bool:
    """Its own template ignores tools. Any other model keeps the template that it came with."""
    return "smollm2" in gguf.name.lower()


def _env(**more: str) -> dict[str, str]:
    return {key: value for key, value in os.environ.items() if not key.startswith("LOOPBREAK_")} | more


def _free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def _running(command: list[str], port: int, health: str, env: dict[str, str]) -> Iterator[str]:
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=env)
        except OSError as error:
            raise SystemExit(f"Could not start {command[0]}: {error.strerror}.") from None
        try:
            deadline = time.monotonic() + 300
            while not _answers(url + health):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise SystemExit(f"{command[0]} did not come up:\n{log.read()[-2000:]}")
                time.sleep(0.2)
            yield url
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()
            process.wait()


def _answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False).status_code == 200
    except httpx.TransportError:
        return False


@contextmanager
def llama_server() -> Iterator[str]:
    binary, gguf, port = _given_or_set_up("LLAMA_SERVER", "llama-server", "llama-server"), _gguf(), _free_port()
    command = [binary, "-m", str(gguf), "--alias", MODEL, "--jinja", "--host", "127.0.0.1", "--port", str(port)]
    command += ["-c", "4096", "-np", "1", "--slots"]
    if _is_smollm2(gguf):
        command += ["--chat-template-file", str(HERE / "smollm2-tools.jinja")]
    with _running(command, port, "/health", _env()) as url:
        yield url


@contextmanager
def ollama() -> Iterator[str]:
    binary, gguf, port = _given_or_set_up("OLLAMA", "ollama", "ollama/bin/ollama"), _gguf(), _free_port()
    # Ollama keeps its key and its copy of the model under HOME, and the user's own must stay as they are.
    with tempfile.TemporaryDirectory() as home:
        env = _env(HOME=home, OLLAMA_MODELS=f"{home}/models", OLLAMA_HOST=f"127.0.0.1:{port}", OLLAMA_NO_CLOUD="1")
        modelfile = Path(home, "Modelfile")
        modelfile.write_text(f"FROM {gguf}\n" + ((HERE / "smollm2.modelfile").read_text() if _is_smollm2(gguf) else ""))
        with _running([binary, "serve"], port, "/api/version", env) as url:
            created = subprocess.run(
                [binary, "create", MODEL, "-f", modelfile], env=env, capture_output=True, text=True
            )
            if created.returncode:
                raise SystemExit(f"Ollama could not import {gguf}:\n{created.stderr[-2000:]}")
            yield url


@contextmanager
def proxy(upstream: str, **policy: object) -> Iterator[str]:
    port = _free_port()
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "config.yaml")
        config.write_text(yaml.safe_dump({"policy": policy}))
        command = [str(Path(sys.executable).with_name("loopbreak")), "serve", "--upstream", upstream]
        command += ["--port", str(port), "--config", str(config)]
        with _running(command, port, "/_loopbreak/health", _env()) as url:
            yield url
