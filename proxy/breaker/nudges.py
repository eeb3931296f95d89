"""What we tell the model, and the client never sees. `bench/` measures these wordings on a real model."""

SALVAGE = (
    "[loopbreak] This call was not run, and no more tools can be used. "
    "Say in plain words what you have found so far, and what is still open."
)
RUNAWAY = "[loopbreak] Your reply was cut off, as it kept repeating itself. Give your answer or next step, briefly."


def nudge(reason: str, attempt: int) -> str:
    """The result of a refused call, when the model is asked again. Attempts count from 1."""
    again = " You have been told this once already." if attempt > 1 else ""
    return (
        f"[loopbreak] This call was not run. {reason}{again} Do not make it again, and change nothing that you were "
        "not asked to change. Look somewhere else, or tell the user what you found and what is in the way."
    )


def collapsed(times: int) -> str:
    """Added to the one result that a healed history keeps."""
    return f"[loopbreak] This call was made {times} times with the same result. The repeats are left out."
