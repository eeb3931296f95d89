"""JSON as clients really write it. JavaScript cuts an emoji in half, and Python writes `NaN`; servers take both."""

import json
import re
from typing import Any

import orjson

_ESCAPE = re.compile(r"(\\\\|\\u[dD][89abAB]..\\u[dD][c-fC-F]..)|\\u[dD][89a-fA-F]..")


def loads(raw: bytes | str) -> Any:
    """Whatever this returns, orjson can write: half a character is U+FFFD, and `NaN` is written back as it came."""
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        text = raw.decode(errors="replace") if isinstance(raw, bytes) else raw.encode(errors="replace").decode()
        text = _ESCAPE.sub(lambda escape: escape[1] or r"\ufffd", text)
        return json.loads(text, parse_constant=orjson.Fragment, parse_int=orjson.loads)
