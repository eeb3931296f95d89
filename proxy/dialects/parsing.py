"""Reads a request in segments of whole messages, and remembers each, as a request repeats nearly all of the last.

So a huge body never holds the interpreter for the whole of its parsing, and its JSON is never in memory all at once.
A cut is only a guess, but a segment that begins between two messages parses only if it ends between two.
"""

import re
import secrets
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from sys import getsizeof

from cachetools import LRUCache
from propcache import cached_property
from xxhash import xxh3_128

from proxy.config.harnesses import TYPED_TASKS
from proxy.conversation import NOWHERE, Conversation, Event, Prompt, Turn, jsontext
from proxy.dialects import tools
from proxy.dialects.protocol import Dialect, Json

LARGE = 1 << 20  # bytes. Work on more takes long enough for other clients to notice.
_SEGMENT = 16_000  # bytes, at least
_CAPACITY = 32_000_000  # about what the remembered segments take in memory
_PER_TEXT = 200  # for the objects around it
_OPENING = rb'"%b"\s*:\s*\[\s*(\{\s*"(\w+)")'  # the history, and its first message's first key
_CUT = rb'\}\s*(,)\s*(?=\{\s*"(?:%b)")'
# Put in place of the segments, it shows whether they were the history's, or those of another field with its name.
_MARK = secrets.token_hex(8)


@dataclass(frozen=True, slots=True)
class _Segment:
    """What a history comes to, up to the end of one segment."""

    events: list[Event]  # those that no later message can change, and that no earlier segment has
    system: str
    unsettled: int  # the index of the message that begins the other events
    end: int  # the index of the next message
    size: int = _PER_TEXT


_UNREADABLE = _Segment([], "", 0, 0)
_segments: LRUCache[bytes, _Segment] = LRUCache(_CAPACITY, getsizeof=lambda segment: segment.size)
_lock = threading.Lock()  # large requests are read in threads


class ParsedRequest:
    """Its events are shared with other requests, so they must not be changed. May raise on what it cannot read."""

    def __init__(self, raw: bytes, dialect: Dialect) -> None:
        self.dialect, self.size = dialect, len(raw)
        self._spans: list[tuple[memoryview, int]] = []  # each segment's bytes, and the index of its first message
        self._latest: tuple[memoryview | None, list[Json]] = (None, [])  # the segment that was parsed last
        self._rest: Json  # the request without the segments
        if not (conversation := self._read_in_segments(raw)):
            self._spans, self._rest = [], jsontext.loads(raw)
            conversation = dialect.read(self._rest)
        self.conversation = conversation
        self.fields: Json = {key: value for key, value in self._rest.items() if key != dialect.history}

    @cached_property
    def wants_json(self) -> bool:
        return self.dialect.wants_json(self.fields)

    @cached_property
    def typed(self) -> bool:
        """A program that asks for JSON or for a call could not read a refusal, and might take it for success."""
        by_task = any(mark in event.text for event in self.conversation.events[:1] for mark in TYPED_TASKS)
        return by_task or self.wants_json or tools.requires_call(self.fields)

    def whole(self) -> Json:
        """With the history, which is parsed again."""
        key = self.dialect.history
        return self._rest | {key: self._messages_from(0) + self._rest[key]} if self._spans else self._rest

    def _read_in_segments(self, raw: bytes) -> Conversation | None:
        key = self.dialect.history
        if len(raw) < 3 * _SEGMENT or not (found := re.search(_OPENING % key.encode(), raw)):
            return None
        # Messages mostly begin alike, which tells them from their parts. The items of an input are of many kinds.
        cuts = re.compile(_CUT % (rb"\w+" if key == "input" else b"role|" + found[2]))
        if not (segments := list(self._split(raw, found.start(1), cuts))):
            return None
        view, (last, end) = memoryview(raw), segments[-1]
        self._rest = jsontext.loads(b"".join((view[: found.start(1)], f'"{_MARK}",'.encode(), view[end:])))
        if not isinstance(messages := self._rest.get(key), list) or messages[:1] != [_MARK]:
            return None
        del messages[0]
        tail = self.dialect.read(self._rest | {key: self._messages_from(last.unsettled) + messages}, last.unsettled)
        events = [event for segment, _ in segments for event in segment.events]
        system = tail.system + "".join(segment.system for segment, _ in segments)
        return None if tail.loose_results else Conversation(events + tail.events, system)

    def _split(self, raw: bytes, start: int, cuts: re.Pattern[bytes]) -> Iterator[tuple[_Segment, int]]:
        """Each segment, and where the next begins."""
        view, history = memoryview(raw), xxh3_128(self.dialect.name.encode())
        last, size = _Segment([], "", 0, 0), _SEGMENT
        room = _CAPACITY // 2  # one conversation must not push out all the others
        while cut := cuts.search(raw, start + size):
            span, longer = view[start : cut.start(1)], history.copy()
            longer.update(view[start : cut.end()])
            with _lock:
                known = _segments.get(key := longer.digest())
            segment = known or self._read_segment(span, last)
            if (room := room - segment.size) > 0 and not known:
                with _lock:
                    _segments[key] = segment
            if segment is _UNREADABLE:
                size = len(span) * 9 // 8
                continue
            self._spans.append((span, last.end))
            # What is unsettled is read again with the next segment, so segments grow for as long as nothing settles.
            size = _SEGMENT if segment.events else 2 * size
            history, last, start = longer, segment, cut.end()
            yield segment, start

    def _read_segment(self, span: memoryview, last: _Segment) -> _Segment:
        try:
            messages = self._messages_from(last.unsettled) + self._parse(span)
            read = self.dialect.read({self.dialect.history: messages}, last.unsettled)
        except Exception:  # the cut was a bad guess, or this is not the history
            return _UNREADABLE
        end = last.unsettled + len(messages)
        if read.loose_results:  # only a reading of the whole finds the calls that these answer
            return _UNREADABLE
        if not (settled := _count_settled(read.events)):
            return _Segment([], "", last.unsettled, end)
        events = read.events[:settled]
        size = sum(_PER_TEXT + getsizeof(text) for text in (read.system, *_texts(events)) if text)
        return _Segment(events, read.system, read.events[settled].at, end, size + _PER_TEXT * len(events))

    def _messages_from(self, index: int) -> list[Json]:
        """To the end of the segments."""
        begin = len(self._spans) - 1
        while begin > 0 and self._spans[begin][1] > index:
            begin -= 1
        return [one for span, first in self._spans[begin:] for one in self._parse(span)[max(index - first, 0) :]]

    def _parse(self, span: memoryview) -> list[Json]:
        known, messages = self._latest
        if span is not known:
            messages = jsontext.loads(b"".join((b"[", span, b"]")))
            self._latest = (span, messages)
        return messages


def _count_settled(events: list[Event]) -> int:
    """The last event may go on in the next message, and the last turn may get more results."""
    turns = ((at, event) for at, event in reversed(list(enumerate(events))) if isinstance(event, Turn))
    at, turn = next(turns, (0, None))
    return at if turn and any(step.result_at == NOWHERE for step in turn.steps) else max(len(events) - 1, 0)


def _texts(events: list[Event]) -> Iterator[str | None]:
    for event in events:
        if isinstance(event, Prompt):
            yield from event.parts
        else:
            yield from (event.text, event.reasoning)
            for step in event.steps:
                yield from (step.call.id, step.call.arguments, step.result)
