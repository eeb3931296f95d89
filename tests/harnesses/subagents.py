"""A parent hands the task to a sub-agent, which loops."""

import itertools

from proxy.cli.demo.model import Asked
from proxy.cli.demo.wire import Completion
from proxy.conversation import Prompt
from tests.harnesses.loops import MOST_IDENTICAL, REFUSAL, TASK
from tests.harnesses.rig import Bench
from tests.harnesses.scripts import Script, shell

ERRAND = "Find out what is wrong with a."
_SPAWN = {
    "opencode": ("task", {"subagent_type": "general"}),
    "claude-code": ("Agent", {"subagent_type": "general-purpose", "run_in_background": False}),
}
SUITED = tuple(_SPAWN)


class Family(Script):
    """The steps are the parent's. Every sub-agent runs one check for ever."""

    def __init__(self, steps, patience: int = 100) -> None:
        super().__init__(steps)
        self.patience = patience

    def step(self, asked: Asked) -> Completion:
        if any(isinstance(event, Prompt) and ERRAND in event.text for event in asked.conversation.events[:1]):
            return shell(asked, "./check a") if len(self.asked) < self.patience else Completion("I give up.")
        return super().step(asked)


def spawn(bench: Bench) -> Completion:
    name, arguments = _SPAWN[bench.harness.name]
    return Completion(calls=[(name, {"description": "Look into a", "prompt": ERRAND, **arguments})])


async def child(bench: Bench) -> str:
    async with bench.guarded(script := Family([spawn(bench), "./check parent", Completion("Finished alone")])) as run:
        ended = await run.say(TASK)
    calls = run.ran.count("a")
    assert 2 <= calls <= MOST_IDENTICAL, f"the sub-agent ran {calls} calls"
    assert REFUSAL in script.asked[-1].steps[0].result, "the parent was not told why"
    assert run.ran[-1] == "parent" and "Finished alone" in ended.output, "the parent did not go on"
    return f"{calls}, parent goes on"


async def respawn(bench: Bench) -> str:
    async with bench.guarded(Family(itertools.repeat(spawn(bench), 12))) as run:
        ended = await run.say(TASK)
    spawned = max(sum(ERRAND in step.call.arguments for step in asked.steps) for asked in run.tap.requests)
    # Claude Code's first report has a line that the later ones lack.
    assert 2 <= spawned <= MOST_IDENTICAL + (bench.harness.name == "claude-code"), f"{spawned} sub-agents ran"
    assert len(run.ran) <= spawned * MOST_IDENTICAL, f"{len(run.ran)} calls ran"
    assert REFUSAL in ended.output, "the refusal was not shown"
    return f"{spawned} sub-agents"
