"""What the scripted model says. It counts its own replies, because the proxy may shorten the history that it sees."""

import itertools
import re
from collections.abc import Iterable, Iterator

from proxy.cli.demo.model import Asked
from proxy.cli.demo.wire import Completion, Json
from proxy.conversation import Prompt

# The project's one program. Its log is the count of real executions.
CHECK = """#!/bin/sh
echo "$1" >> ran.log
echo "checked $1: $(cat "$1.txt" 2>/dev/null || echo nothing yet)"
sleep 0.1  # Qwen Code sometimes loses the output of a command that exits at once
"""
ENOUGH = 30  # calls, after which a looping script gives up
GAVE_UP = "The script is over."
SUMMARY = "The checks were run."

_SHELLS = ("bash", "Bash", "run_shell_command", "exec_command", "terminal")
# Side requests that carry the agent's tools. The proxy's own list is under test, so it is not used here.
_ASIDES = re.compile(
    r"Managed memory has|\[SUGGESTION MODE:|Review the conversation above|Respond with TEXT ONLY|compaction engine"
)


def tools(asked: Asked) -> dict[str, Json]:
    """The parameters of each tool on offer."""
    offered = [tool.get("function", tool) for tool in asked.body.get("tools") or ()]
    return {tool.get("name"): tool.get("parameters") or tool.get("input_schema") or {} for tool in offered}


def last_prompt(asked: Asked) -> str:
    """The user message that ends the history, if one does."""
    last = asked.conversation.events[-1]
    return last.text if isinstance(last, Prompt) else ""


def is_step(asked: Asked) -> bool:
    """Whether the harness asks for the agent's next step, and not for a title, a summary or the like."""
    return any(name in _SHELLS for name in tools(asked)) and not _ASIDES.search(last_prompt(asked))


def steps_in(requests: Iterable[Asked]) -> list[Asked]:
    return [asked for asked in requests if is_step(asked)]


def shell(asked: Asked, command: str) -> Completion:
    name, schema = next((name, schema) for name, schema in tools(asked).items() if name in _SHELLS)
    arguments = {"cmd" if name == "exec_command" else "command": command}
    if "description" in schema.get("required", ()):
        arguments["description"] = "Run a command"
    return Completion("Let me check.", [(name, arguments)], reasoning="One more look.")


class Script:
    """Takes its steps in order: a shell command, or a whole reply."""

    def __init__(self, steps: Iterable[str | Completion]) -> None:
        self.steps: Iterator[str | Completion] = iter(steps)
        self.asked: list[Asked] = []
        self.gave_up = False

    def __call__(self, asked: Asked) -> Completion:
        if not is_step(asked):
            return self.aside(asked)
        self.asked.append(asked)
        return self.step(asked)

    def aside(self, asked: Asked) -> Completion:
        return Completion(f"<summary><state_snapshot>{SUMMARY}</state_snapshot></summary>")

    def step(self, asked: Asked) -> Completion:
        step = next(self.steps, None)
        if step is None:
            self.gave_up = True
            return Completion(GAVE_UP)
        return shell(asked, step) if isinstance(step, str) else step


def loop(*files: str) -> Iterator[str]:
    return itertools.islice(itertools.cycle(f"./check {file}" for file in files), ENOUGH)


class Healthy(Script):
    """Edits and reruns the same check more often than a loop may, then reports the last result that it was given."""

    EDITS = ("red", "orange", "yellow", "green", "blue", "indigo", "violet")

    def __init__(self) -> None:
        super().__init__(step for word in self.EDITS for step in (f"echo {word} > a.txt", "./check a"))

    def step(self, asked: Asked) -> Completion:
        if command := next(self.steps, None):
            return shell(asked, command)
        return Completion("Finished with " + "".join(re.findall(r"checked a: (\w+)", asked.steps[-1].result)))
