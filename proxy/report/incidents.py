"""An incident, and the log that keeps one a line. The line is a stored format: add fields, and change none."""

import errno
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

import orjson

from proxy import __version__
from proxy.breaker.wording import CODE
from proxy.conversation import Call, Turn
from proxy.conversation.masking import mask
from proxy.conversation.text import one_line
from proxy.detect.verdict import Verdict
from proxy.report import excerpts, exemptions

FORMAT = 1
INCIDENTS = "incidents"  # the store's list of the latest lines
KEPT = 500
Incident = dict[str, Any]


class Origin(Protocol):
    """Who asked, as far as a request's headers and route say."""

    @property
    def session(self) -> str: ...
    @property
    def parent_session(self) -> str: ...
    @property
    def model(self) -> str: ...
    @property
    def api(self) -> str: ...
    @property
    def harness(self) -> str: ...
    @property
    def profile(self) -> str: ...


def describe(
    conversation: str,
    caller: Origin,
    verdict: Verdict,
    action: str,
    refused: Sequence[Call],
    task: str = "",
    *,
    turn: int | None = None,
    reply: Turn | None = None,
) -> Incident:
    """Every report is made from this, so secrets are masked here, before any text is cut.

    `turn` counts the replies before the one that the verdict is about, and `reply` is that one.
    """
    steps = verdict.steps[-12:]
    about_text = verdict.rule in ("runaway", "turns") or not (refused or steps)
    return {
        "format": FORMAT,
        "version": __version__,
        "time": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "conversation": conversation,
        "session": caller.session or None,
        "parent_session": caller.parent_session or None,
        "model": caller.model,
        "api": caller.api,
        "harness": caller.harness,
        "profile": caller.profile or None,
        "task": excerpts.line(task, 400),
        "code": CODE,
        "rule": verdict.rule,
        "action": action,
        "reason": mask(verdict.reason),
        "refused": [_call(call) for call in refused[:5]],
        "calls": [_call(step.call) | {"result": step.result and excerpts.line(step.result, 200)} for step in steps],
        "turn": turn,
        "text": _written(reply) if reply and about_text else None,
        "exemptions": exemptions.narrowest([step.call for step in verdict.steps[-40:]]) if verdict.pattern else [],
    }


def key_of(incident: Incident) -> str:
    """What the dashboard's links name it by."""
    return f"{incident['conversation']}-{round(time_of(incident) * 1000)}"


def time_of(incident: Incident) -> float:
    return datetime.fromisoformat(incident["time"]).timestamp()


def _written(reply: Turn) -> str:
    """Its longest part is the one that ran away."""
    return excerpts.line(max(reply.text, reply.reasoning, *(step.call.arguments for step in reply.steps), key=len), 600)


def _call(call: Call) -> dict[str, Any]:
    return {"name": one_line(call.name, 80), "arguments": excerpts.line(call.arguments, 300)}


def private(path: str, flags: int) -> int:
    """An opener for files that quote what an agent read, which may be a secret."""
    return os.open(path, flags, 0o600)


def append(log: Path, incident: Incident) -> None:
    """Opened anew for each line, so that rotation needs no signal. One write keeps workers' lines apart."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with open(log, "a+b", buffering=0, opener=private) as file:
        # A full disk can leave half a line, which must not spoil the next.
        cut_off = file.seekable() and file.tell() > 0 and file.seek(-1, 2) >= 0 and file.read(1) != b"\n"
        line = b"\n" * cut_off + orjson.dumps(incident) + b"\n"
        if file.write(line) != len(line):
            raise OSError(errno.ENOSPC, "only a part of the line found room")
