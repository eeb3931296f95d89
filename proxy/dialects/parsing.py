"""Parses a request in segments of whole messages, and remembers each, as a request repeats nearly all of the last.

It also keeps a huge body from holding the interpreter, and so all other streams, for the whole of its parsing.
A cut is only a guess, but a segment that begins between two messages parses only if it ends between two.
"""

import re
import secrets
import threading
from typing import Any

from cachetools import LRUCache
from xxhash import xxh3_128_digest

from proxy.conversation import jsontext

_SEGMENT = 24_000  # bytes, at least
_CAPACITY = 24_000_000  # about what the remembered segments take in memory
_PER_MESSAGE = 800
# The history's opening, and how its first message begins, as most of the others then do.
_HISTORY = re.compile(rb'"(messages|input)"\s*:\s*\[\s*(\{\s*"\w+")')
_REST = secrets.token_hex(8)  # stands for the history's key, which the fields after it may have again

_segments: LRUCache[bytes, tuple[Any, int]] = LRUCache(_CAPACITY, getsizeof=lambda entry: entry[1])
_lock = threading.Lock()  # large requests are read in threads


def parse(raw: bytes) -> Any:
    """What `jsontext.loads` would give. Its parts are shared with other requests, so they must not be changed."""
    found = _HISTORY.search(raw) if len(raw) > 2 * _SEGMENT else None
    # One conversation that fills the cache would only push out all the others.
    view, keep = memoryview(raw), len(raw) < _CAPACITY // 2
    if not found or not (head := _part(b"", view[: found.start(2)], b"]}", keep=keep)):
        return jsontext.loads(raw)
    key, start, size, messages = found[1].decode(), found.start(2), _SEGMENT, []
    while (following := raw.find(found[2], start + size)) >= 0:
        comma = raw.rfind(b",", start, following)
        if comma > 0 and raw[comma + 1 : following].strip() == b"":
            segment = _part(b"[", view[start:comma], b"]", keep=keep)
        else:
            segment = None
        if segment:
            messages += segment
            start, size = following, _SEGMENT
        else:
            size = (following - start) * 9 // 8
    rest = jsontext.loads(b"".join((b'{"%b":[' % _REST.encode(), view[start:])))
    return head | {key: messages + rest.pop(_REST)} | rest


def _part(opening: bytes, inside: memoryview, closing: bytes, *, keep: bool) -> Any:
    """None if it is not JSON."""
    key = opening + xxh3_128_digest(inside)
    with _lock:
        if known := _segments.get(key):
            return known[0]
    try:
        value = jsontext.loads(b"".join((opening, inside, closing)))
    except ValueError:
        value = None
    size = _PER_MESSAGE + (len(inside) + _PER_MESSAGE * len(value) if value else 0)
    if keep and size < _CAPACITY:
        with _lock:
            _segments[key] = (value, size)
    return value
