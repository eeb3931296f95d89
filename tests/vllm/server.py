"""Starts the scripted vLLM, and says what its model puts out."""

import contextlib
import json
import os
import socket
import subprocess
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import httpx
import pytest

from tests.support.rig import until

HERE = Path(__file__).parent
VENV = Path(os.environ.get("VLLM_VENV") or HERE.parents[1] / ".cache" / "vllm")
CONTEXT = 32768


@dataclass
class Output:
    text: str = ""
    forever: str = ""  # follows `text`, up to max_tokens
    step: int = 1  # tokens at a time; speculative decoding gives several
    pause: float = 0.002  # seconds before each step
    queued: float = 0  # seconds in the queue and in prefill
    fails: bool = False


class Vllm:
    def __init__(self, parser, folder, url):
        self.parser, self.url = parser, url
        self._script, self._journal = folder / "script.json", folder / "journal.jsonl"

    @contextlib.asynccontextmanager
    async def serving(self):
        yield self.url

    def says(self, *outputs):
        """One output for each request, and the last for all further ones. The journal starts over."""
        self._script.write_text(json.dumps([asdict(Output(o) if isinstance(o, str) else o) for o in outputs]))
        self._journal.write_text("")

    async def ended(self, count=1):
        """The journal, once that many requests have ended."""
        await until(lambda: self._journal.read_text().count("\n") >= count)
        return [json.loads(line) for line in self._journal.read_text().splitlines()]

    def opening(self, parameter):
        """A call of `bash`, up to the value of its parameter."""
        if self.parser == "hermes":
            return f'<tool_call>\n{{"name": "bash", "arguments": {{"{parameter}": '
        return f"<tool_call>\n<function=bash>\n<parameter={parameter}>\n"

    def call(self, command):
        if self.parser == "hermes":
            return f"{self.opening('command')}{json.dumps(command)}}}}}\n</tool_call>\n"
        return f"{self.opening('command')}{command}\n</parameter>\n</function>\n</tool_call>\n"


@contextlib.contextmanager
def running(parser, folder):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = (
        f"--host 127.0.0.1 --port {port} --model HuggingFaceTB/SmolLM3-3B --served-model-name mock --enforce-eager"
        f" --max-model-len {CONTEXT} --disable-log-stats --enable-auto-tool-choice --tool-call-parser {parser}"
        " --reasoning-parser qwen3"
    )
    # The tokenizer's own template leaves the history's calls out.
    template = HERE.parent / "real" / "smollm2-tools.jinja"
    command = [VENV / "bin" / "python", HERE / "engine.py", folder, *flags.split(), "--chat-template", template]
    url, log = f"http://127.0.0.1:{port}", folder / "vllm.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    try:
        deadline = time.monotonic() + 600
        while not _answers(url):
            if process.poll() is not None or time.monotonic() > deadline:
                pytest.exit(f"vLLM did not start:\n{log.read_text()[-2000:]}", 1)
            time.sleep(0.5)
        yield Vllm(parser, folder, url)
    finally:
        process.kill()
        process.wait()


def _answers(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False
