"""The table's columns."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from tests.harnesses import compaction, goals, idle, loops, subagents
from tests.harnesses.catalog import Harness
from tests.harnesses.rig import Bench


@dataclass
class Scenario:
    play: Callable[[Bench], Awaitable[str]]  # returns the table's cell, or raises
    suits: Callable[[Harness], object] = lambda harness: True


def _only(*names: str) -> Callable[[Harness], bool]:
    return lambda harness: harness.name in names


SCENARIOS = {
    "healthy": Scenario(loops.healthy),
    "identical": Scenario(loops.identical),
    "alternating": Scenario(loops.alternating),
    "error": Scenario(loops.error_status),
    "late-error": Scenario(loops.error_in_stream),
    "allow": Scenario(loops.allow, lambda harness: harness.again),
    "goal": Scenario(goals.goal, lambda harness: harness.chat),
    "goal-allow": Scenario(goals.goal_allow, lambda harness: harness.chat),
    "compacted-loop": Scenario(
        compaction.across, _only("opencode", "qwen-code", "codex", "claude-code", "pi", "hermes")
    ),
    "compacted-stop": Scenario(compaction.after, _only("opencode", "qwen-code", "codex", "claude-code")),
    "sub-agent": Scenario(subagents.child, _only(*subagents.SUITED)),
    "respawn": Scenario(subagents.respawn, _only(*subagents.SUITED)),
    "held": Scenario(idle.held, _only(*idle.SUITED)),
}
