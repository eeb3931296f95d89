"""With a goal active, a harness answers a refusal with turns of its own."""

import json

from proxy.cli.demo.model import Asked
from proxy.cli.demo.wire import Completion
from tests.harnesses.loops import MOST_ALTERNATING, REFUSAL, TASK, steps_asked
from tests.harnesses.rig import Bench, Run, until
from tests.harnesses.scripts import Script, loop
from tests.harnesses.terminal import Terminal, opened

# These pause the goal. Claude Code keeps it active, and DeepSeek Harness's SDK has no commands.
RESUMED_BY_COMMAND = ("codex", "qwen-code", "hermes")


class Pursuit(Script):
    """Loops. Where the harness asks the model whether the goal is met, it is not until `met` is set."""

    met = False

    def aside(self, asked: Asked) -> Completion:
        if b"stop-condition" not in asked.raw and b"strict judge" not in asked.raw:
            return super().aside(asked)
        return Completion(json.dumps({"ok": self.met, "done": self.met, "reason": "The checks say so."}))


async def pursue(terminal: Terminal, script: Script) -> int:
    """Set a goal, see that the stop holds, and return the number of requests that the proxy answered itself."""
    run = terminal.run
    if run.harness.name == "dsh":
        script.steps = iter([Completion(calls=[("create_goal", {"objective": TASK})]), *script.steps])
        await terminal.say(TASK)
    else:
        await terminal.say(f"/goal {TASK}")
    assert 2 <= len(run.ran) <= MOST_ALTERNATING, f"{len(run.ran)} calls ran"
    expected = len(run.ran) + 1 + (run.harness.name == "dsh")
    assert len(script.asked) == expected, f"the model was asked {len(script.asked) - expected} times after the stop"
    assert REFUSAL in terminal.screen, "the refusal was not shown"
    hidden = steps_asked(run) - expected
    assert hidden, "the harness sent no hidden turn"
    return hidden


async def _resume(terminal: Terminal, script: Pursuit, words: str, commands: list[str]) -> None:
    run: Run = terminal.run
    before = len(run.ran)
    script.steps, script.met = iter([*commands, Completion("Finished at last")]), True
    await terminal.say(words)
    assert len(run.ran) - before == len(commands), f"{len(run.ran) - before} calls ran after {words!r}"


async def goal(bench: Bench) -> str:
    async with bench.guarded(script := Pursuit(loop("a", "b"))) as run, opened(run) as terminal:
        hidden, calls, asked = await pursue(terminal, script), len(run.ran), len(script.asked)
        if bench.harness.name in ("codex", "qwen-code"):
            await terminal.say("/goal resume")
            assert len(script.asked) == asked, "resuming the goal, with nothing said, reached the model"
        await _resume(terminal, script, "Try c instead.", ["./check c"])
        if bench.harness.name in RESUMED_BY_COMMAND:
            script.steps, script.met = iter(["./check d", "./check e"]), False
            await terminal.type("/goal resume")
            if bench.harness.name == "hermes":  # it waits for a message
                await terminal.type("Go on.")
            await until(lambda: "e" in run.ran, "the goal to resume")
    return f"{calls}, then 0 in {hidden} requests"


async def goal_allow(bench: Bench) -> str:
    async with bench.guarded(script := Pursuit(loop("a", "b"))) as run, opened(run) as terminal:
        await pursue(terminal, script)
        await _resume(terminal, script, "loopbreak allow", list(loop("a", "b"))[:12])
    return "goes on"
