"""What we tell the model, and the client never sees. docs/recovery.md says how the wordings measured."""

SALVAGE = (
    "[loopbreak] This call was not run, and no more tools can be used. "
    "Say in plain words what you have found so far, and what is still open."
)
RUNAWAY = "[loopbreak] Your reply was cut off, as it kept repeating itself. Give your answer or next step, briefly."


def nudge(reason: str) -> str:
    """The result of a refused call, when the model is asked again."""
    # A small model ignores "do not repeat it", and takes "find another way" as leave to use any tool it has.
    ask = "Before your next step, write one sentence on what the result means for the task."
    return f"[loopbreak] Not run. {reason} {ask}"


def collapsed(times: int) -> str:
    """Added to the one result that a healed history keeps. It stays there for good, so it gives no orders."""
    return f"[loopbreak] This call was made {times} times with the same result. The repeats are left out."
