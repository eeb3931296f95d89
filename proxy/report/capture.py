"""Saves an incident's history with the refused reply, ready for `loopbreak replay`."""

import re
import secrets
import tempfile
from dataclasses import asdict
from pathlib import Path

import orjson

from proxy.conversation import Turn
from proxy.conversation.masking import mask_json
from proxy.dialects.protocol import Json
from proxy.report.incidents import Incident, private

_OURS = re.compile(r"loopbreak-\d+-[0-9a-f]+\.json")
_HISTORY = ("model", "system", "instructions", "messages", "input")


def save(folder: Path, most_bytes: int, incident: Incident, body: Json, refused: Turn | None) -> None:
    """Only the history in `body` is kept: other fields, like headers, can hold keys."""
    name = f"loopbreak-{re.sub(r'[^0-9]', '', incident['time'])[:17]}-{secrets.token_hex(3)}"
    saved = {"id": name, "incident": incident} | {key: body[key] for key in _HISTORY if key in body}
    if refused:  # apart, as not every API's history can hold broken arguments or reasoning as the model wrote them
        calls = [asdict(step.call) for step in refused.steps]
        saved["refused_reply"] = {"text": refused.text, "reasoning": refused.reasoning, "calls": calls}
    data = orjson.dumps(mask_json(saved))
    if len(data) > most_bytes:
        raise ValueError("the history is larger than limits.capture_mb")
    folder.mkdir(parents=True, exist_ok=True)
    # It gets its name only once it is whole, so a full disk leaves no broken capture.
    with tempfile.TemporaryDirectory(dir=folder) as unfinished:
        with open(path := Path(unfinished, "capture"), "wb", opener=private) as file:
            file.write(data)
        path.rename(folder / f"{name}.json")
    for path in sorted((path for path in folder.iterdir() if _OURS.fullmatch(path.name)), reverse=True):
        most_bytes -= path.stat().st_size
        if most_bytes < 0:
            path.unlink(missing_ok=True)
