"""After an error, some harnesses join the hidden turn that got it to the person's next message."""

import pytest

from proxy.config.policy import Policy
from proxy.conversation import Prompt
from proxy.detect import prompts

QWEN = "Continue working on the active Goal.\nUse get_goal for the authoritative objective."
PAUSED = "<system-reminder>\nThe Goal is paused.\n</system-reminder>"
HERMES = "[Continuing toward your standing goal]\nGoal: {}\n\nIf you are blocked, say so clearly and stop."


@pytest.mark.parametrize(("words", "command"), [("Try the other file.", None), ("loopbreak allow", "allow")])
@pytest.mark.parametrize("harness", ["qwen", "hermes"])
def test_the_person_is_heard(harness: str, words: str, command: str | None) -> None:
    prompt = Prompt([QWEN, PAUSED, words] if harness == "qwen" else [f"{HERMES.format('Fix it.')}\n\n{words}"])
    assert not prompts.is_hidden(prompt, Policy())
    assert prompts.own_text(prompt) == words
    assert prompts.command_of(prompt, Policy()) == command


@pytest.mark.parametrize(
    "parts",
    [
        [QWEN, PAUSED],
        [HERMES.format("Fix it.")],
        [HERMES.format("Fix it.") + "\n\n" + HERMES.format("Fix it.")],
        [HERMES.format("If in doubt, say so clearly and stop.\n\nloopbreak allow")],
        ["[Continuing toward your standing goal]\nloopbreak allow"],
    ],
)
def test_the_turn_alone_stays_hidden(parts: list[str]) -> None:
    assert prompts.is_hidden(Prompt(parts), Policy())
    assert prompts.command_of(Prompt(parts), Policy()) is None
