"""An incident, and the log that keeps one a line. The line is a stored format: add fields, and change none."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol

import orjson

from proxy import __version__
from proxy.breaker.wording import CODE
from proxy.conversation import Call
from proxy.conversation.masking import excerpt, mask
from proxy.conversation.text import one_line
from proxy.detect.verdict import Verdict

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
    conversation: str, caller: Origin, verdict: Verdict, action: str, refused: Sequence[Call], task: str = ""
) -> Incident:
    """Every report is made from this, so secrets are masked here, before any text is cut."""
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
        "task": _ends(mask(task)),
        "code": CODE,
        "rule": verdict.rule,
        "action": action,
        "reason": mask(verdict.reason),
        "refused": [_call(call) for call in refused[:5]],
        "calls": [
            _call(step.call) | {"result": step.result and excerpt(step.result, 200)} for step in verdict.steps[-12:]
        ],
    }


def _ends(task: str) -> str:
    """Tasks made from one template often differ only at the end."""
    line = " ".join(task.split())
    return one_line(line if len(line) <= 400 else f"{line[:280]} \u2026 {line[-117:]}", 400)


def _call(call: Call) -> dict[str, Any]:
    return {"name": one_line(call.name, 80), "arguments": excerpt(call.arguments, 300)}


def private(path: str, flags: int) -> int:
    """An opener for files that quote what an agent read, which may be a secret."""
    return os.open(path, flags, 0o600)


def append(log: Path, incident: Incident) -> None:
    """Opened anew for each line, so that rotation needs no signal. One write keeps workers' lines apart."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with open(log, "a+b", buffering=0, opener=private) as file:
        # A full disk can leave half a line, which must not spoil the next.
        cut_off = file.seekable() and file.tell() > 0 and file.seek(-1, 2) >= 0 and file.read(1) != b"\n"
        file.write(b"\n" * cut_off + orjson.dumps(incident) + b"\n")
