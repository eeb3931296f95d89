"""A held call must not look like a dead connection to the harness."""

from dataclasses import replace

from proxy.cli.demo.model import Asked
from proxy.cli.demo.wire import Completion
from tests.harnesses.catalog import Harness
from tests.harnesses.loops import MOST_ALTERNATING, TASK, assert_stopped, calls_before_a_stop
from tests.harnesses.rig import Bench
from tests.harnesses.scripts import Script, loop

TIMEOUT = 16  # seconds: above the proxy's 10 between heartbeats, and well below the time that the call takes
_ENV = {
    "qwen-code": {"QWEN_STREAM_IDLE_TIMEOUT_MS": f"{TIMEOUT}000"},
    "hermes": {"HERMES_STREAM_STALE_TIMEOUT": str(TIMEOUT)},
}
# Both config files end in the provider's section.
_LINE = {"codex": f"stream_idle_timeout_ms = {TIMEOUT}000\n", "dsh": f"        streamIdleTimeoutMs: {TIMEOUT}000\n"}
SUITED = (*_ENV, *_LINE)


def _impatient(harness: Harness) -> Harness:
    files = {path: text + _LINE.get(harness.name, "") for path, text in harness.files.items()}
    return replace(harness, files=files, env=harness.env | _ENV.get(harness.name, {}))


class Slowing(Script):
    def __init__(self, slow_at: int) -> None:
        super().__init__(loop("a", "b"))
        self.slow_at = slow_at

    def step(self, asked: Asked) -> Completion:
        reply = super().step(asked)
        return Completion(calls=reply.calls, pause=5) if len(self.asked) == self.slow_at else reply


async def held(bench: Bench) -> str:
    calls = await calls_before_a_stop(bench)
    async with replace(bench, harness=_impatient(bench.harness)).guarded(Slowing(calls + 1)) as run:
        ended = await run.say(TASK)
    assert_stopped(run, ended, MOST_ALTERNATING)
    return "waits"
