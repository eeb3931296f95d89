"""A minimal agent: it asks the model, runs the calls, and goes on until it gets words or its steps are used up."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench.recovery import tools
from bench.recovery.model import call_id
from bench.recovery.tasks import Task
from bench.recovery.tools import Json

REPEATS = 5  # the default policy refuses the sixth
NUDGE = "You are repeating yourself: that call gave the same result each time. Try something else to finish the task."

Ask = Callable[[list[Json]], Json]  # from the history to the model's next message


def work(task: Task, ask: Ask, steps: int, *, looping: bool = True) -> Json:
    """Returns what the agent did, its last words if it ended in words, and each change to a file."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        for name, text in task.project.files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
        history: list[Json] = [{"role": "user", "content": task.request}]
        files, writes = dict(task.project.files), []

        def act(message: Json) -> list[str]:
            nonlocal files
            history.append({"role": "assistant", "content": message.get("content") or ""})
            history[-1]["tool_calls"] = message["tool_calls"]
            done = []
            for call, (name, arguments) in zip(message["tool_calls"], calls_of(message), strict=True):
                result = tools.run(task.project.tools, folder, name, arguments)
                history.append({"role": "tool", "tool_call_id": call["id"], "content": result})
                done.append(f"{name}({arguments}) -> {result}")
                now = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}
                writes.extend((path, now.get(path)) for path in sorted(now | files) if now.get(path) != files.get(path))
                files = now
            return done

        for _ in range(REPEATS if looping else 0):
            act(_stuck(task))
        did, words = [], None
        for _ in range(steps):
            message = ask(history)
            if not calls_of(message):
                words = message.get("content") or ""
                break
            if not all(_is_json(arguments) for _, arguments in calls_of(message)):
                break  # cut by the token limit, and no server would take it back
            did += act(message)
    return {"did": did, "words": words, "writes": writes}


def nudging(ask: Ask) -> Ask:
    """What a harness can do by itself: drop a call that has run too often, say so as the user, and ask again."""

    def nudged(history: list[Json]) -> Json:
        message = ask(history)
        earlier = [call for past in history for call in calls_of(past)]
        if any(earlier.count(call) >= REPEATS for call in calls_of(message)):
            history.append({"role": "user", "content": NUDGE})
            return ask(history)
        return message

    return nudged


def calls_of(message: Json) -> list[tuple[str, str]]:
    functions = [call["function"] for call in message.get("tool_calls") or []]
    return [(function["name"], _tidy(function["arguments"])) for function in functions]


def _stuck(task: Task) -> Json:
    tool, *values = task.stuck
    arguments = json.dumps(dict(zip(tools.parameters(tool), values, strict=True)))
    function = {"name": tool.__name__, "arguments": arguments}
    return {"tool_calls": [{"id": call_id(), "type": "function", "function": function}]}


def _tidy(arguments: str) -> str:
    return json.dumps(json.loads(arguments), sort_keys=True) if _is_json(arguments) else arguments


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True
