"""An incident, and the log that keeps one a line. The line is a stored format: add fields, and change none."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import orjson

from proxy import __version__
from proxy.breaker.wording import CODE
from proxy.conversation import Call
from proxy.conversation.text import one_line
from proxy.detect.verdict import Verdict
from proxy.memory.landmarks import Caller

FORMAT = 1
INCIDENTS = "incidents"  # the store's list of the latest lines
KEPT = 500
Incident = dict[str, Any]


def describe(conversation: str, caller: Caller, verdict: Verdict, action: str, refused: Sequence[Call]) -> Incident:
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
        "code": CODE,
        "rule": verdict.rule,
        "action": action,
        "reason": verdict.reason,
        "refused": [_call(call) for call in refused[:5]],
        "calls": [
            _call(step.call) | {"result": step.result and one_line(step.result, 200)} for step in verdict.steps[-12:]
        ],
    }


def _call(call: Call) -> dict[str, Any]:
    return {"name": one_line(call.name, 80), "arguments": one_line(call.arguments, 300)}


def private(path: str, flags: int) -> int:
    """An opener for files that quote what an agent read, which may be a secret."""
    return os.open(path, flags, 0o600)


def append(log: Path, incident: Incident) -> None:
    """Opened anew for each line, so that rotation needs no signal. One write keeps workers' lines apart."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with open(log, "a+b", buffering=0, opener=private) as file:
        # A full disk can leave half a line, which must not spoil the next.
        torn = file.seekable() and file.tell() > 0 and file.seek(-1, 2) >= 0 and file.read(1) != b"\n"
        file.write(b"\n" * torn + orjson.dumps(incident) + b"\n")
