"""What a result has shown that the results before it had not.

A result that is laid out like earlier ones is compared with them token by token, which shows what each changing token
is: an echo of the call, an id, a counter, or a figure that advances. Any other is measured in new pairs of words.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import lru_cache
from threading import Lock

from cachetools import LRUCache, cached

from proxy.conversation import IMAGE, Step
from proxy.detect.calls import Effect
from proxy.detect.facts import Answered, StepFacts
from proxy.detect.figures import Figure
from proxy.detect.noise import FEW, LIMIT, quiet
from proxy.detect.pairs import UNSPACED, WORD, count_new

_ENOUGH = 4  # new pairs; a short result needs fewer
_BYTES_A_PAIR = 48
_SERIES = 12
_SHORT_CALL = 24  # words
# Up to this length, a result whose clipped middle changed is compared whole. In a longer one, any such change is news.
_WHOLE = 64_000
_TOKEN = re.compile(rf"[{UNSPACED}]+|[^\s\"',:;()\[\]{{}}<>|\\\u3000-\u303f\uff01-\uff0f\uff1a-\uff20{UNSPACED}]+")
_THOUSANDS = re.compile(r",(?<=\d,)(?=\d{3}\b)")
_NUMBER = re.compile(r"(\d{1,30}(?:\.\d{1,20})?)")


class News(Enum):
    NONE = auto()
    LITTLE = auto()  # an id, a counter, a wandering number, or a word or two
    REAL = auto()


@lru_cache(maxsize=96)
def tokens(text: str) -> list[str]:
    return _TOKEN.findall(_THOUSANDS.sub("", text))


@cached(LRUCache(4096), key=lambda facts, steps: hash(tuple([one.serial for one in facts])), lock=Lock())
def news(facts: Sequence[StepFacts], steps: Sequence[Step]) -> News:
    """What the last step's result adds to those before it. Each request asks again, so the answer is kept."""
    *past, (_, this) = [(at, one) for at, one in enumerate(facts) if isinstance(one, Answered)]
    call, result = this.call, this.result
    kin = [(at, one) for at, one in past if one.call.family == call.family]
    twins = [(at, one) for at, one in kin if one.call.gist == call.gist]
    known = any(one.result.text == result.text for _, one in past)
    closest = min((one.call.words for _, one in kin[:-4:-1]), key=lambda words: len(words ^ call.words), default=None)
    # A short call's new words may come back as an echo. A script's are the labels of what it prints.
    skip, little = set(call.words - (closest or frozenset()) if call.length <= _SHORT_CALL else ()), False
    if series := _alike(this, twins or kin):
        texts = {at: one.result.text for at, one in series} | {len(facts) - 1: result.text}
        if whole := not known and _middle_changed(texts[series[-1][0]], result.text):
            if len(steps[-1].result or "") > _WHOLE:
                return News.REAL
            texts = {at: _whole(steps[at].result or "") for at in list(texts)[-5:]}
        change = _Change(this, series[-1][1], texts)
        # One call may set what the next one reads off.
        change.sweeps |= len(tokens(result.text)) <= 2 and _sets_a_new_value(past)
        if change.is_progress(known) or (whole and not change.slight) or change.turns_page(one for _, one in kin):
            return News.REAL
        skip, little = skip | change.ids, change.slight
    if known:
        return News.NONE
    seen = b"".join([*(one.result.wording for _, one in reversed(past)), call.wording])
    needed = min(_ENOUGH, max(1, len(result.wording) / _BYTES_A_PAIR))
    count = count_new(result.wording, seen, needed, skip, sentences=True)
    if count >= needed or _resized(this, [one for _, one in twins if one.call.key == call.key], count > 0):
        return News.REAL
    return News.LITTLE if count >= 1 or (count and twins) or little else News.NONE


def _alike(this: Answered, others: list[tuple[int, Answered]]) -> list[tuple[int, Answered]]:
    """The latest different results that have this one's layout and number of tokens, oldest first."""
    found: dict[str, tuple[int, Answered]] = {}
    for at, one in reversed(others):
        if one.result.layout == this.result.layout and len(tokens(one.result.text)) == len(tokens(this.result.text)):
            found.setdefault(one.result.text, (at, one))
            if len(found) == _SERIES - 1:
                break
    return list(found.values())[::-1]


def _sets_a_new_value(past: list[tuple[int, Answered]]) -> bool:
    *before, (_, last) = past
    kin = [one.call.words for _, one in before if one.call.family == last.call.family]
    added = last.call.words.difference(*kin)
    return last.result.confirms and bool(added) and not any(map(str.isalpha, added))


def _middle_changed(before: str, now: str) -> bool:
    at = now.find("[clipped ") if len(now) > LIMIT // 4 else -1
    return at >= 0 and now[at : now.find("]", at)] not in before


@lru_cache(maxsize=8)
def _whole(raw: str) -> str:
    return quiet(raw[:_WHOLE])[0]


def _resized(this: Answered, twins: list[Answered], grown: bool) -> bool:
    """Whether the same call shows a list that is shorter than ever, or longer than ever by something new."""
    size, sizes = this.result.layout[1], [one.result.layout[1] for one in twins]
    grown = grown and not this.result.failed and this.call.effect is not Effect.CHANGES
    return bool(sizes) and (size < min(sizes) or (grown and size > max(sizes)))


class _Change:
    """The tokens in which a result differs from the last one like it."""

    def __init__(self, this: Answered, last: Answered, texts: dict[int, str]) -> None:
        self._this, self._last = this, last
        self._text = _THOUSANDS.sub("", texts[max(texts)])
        self._now = now = tokens(self._text)
        self._rows = {at: row for at, text in texts.items() if len(row := tokens(text)) == len(now)}
        self._old = old = list(self._rows.values())[-2:][0]
        added = this.call.words - last.call.words
        differing = [at for at, (one, other) in enumerate(zip(old, now, strict=True)) if one != other]
        self._echoes = [at for at in differing if added and _words(now[at]) - _words(old[at]) <= this.call.words]
        self.changed = sorted(set(differing).difference(self._echoes))
        self.slight = bool(self.changed) and sum(not _NUMBER.search(now[at]) for at in self.changed) <= FEW
        # An id is as long as the one before it, or has digits. Words that say something seldom are.
        ids = [
            at for at in self.changed if len(old[at]) == len(now[at]) > 3 or "~" in old[at] or _NUMBER.search(now[at])
        ]
        self.ids = {
            word
            for at in (ids if len(ids) <= FEW else ())
            for word in WORD.findall(now[at])
            if len(old[at]) == len(now[at]) or "~" in old[at] or not word.isalpha()
        }
        self.sweeps = bool(added) and not any(map(str.isalpha, added))

    def is_progress(self, known: bool) -> bool:
        call, result, changed = self._this.call, self._this.result, self.changed
        if known and not (self.sweeps and len(self._text) < 200):
            return False
        if not changed:
            timed = self.sweeps and result.times and not result.failed and len(self._now) <= 2 * FEW
            return timed or (call.pages and any(figure.nears_total() for figure in self._figures(self._echoes)))
        if any(self._now[at - 1 : at] == [IMAGE.strip("[ ")] for at in changed):
            return True
        if not self.slight or self._renumbered():
            return False
        handed_out = call.draws and not (result.failed or result.declines or result.blank)
        if not known and (handed_out or self._is_data()):
            return True
        # A brief answer about another thing is a sweep too.
        sweeps = self.sweeps or (call.gist != self._last.call.gist and not result.blank and len(self._now) <= FEW)
        return any(
            (sweeps and figure.varies()) or (not known and figure.advances()) for figure in self._figures(changed)
        )

    def turns_page(self, earlier: Iterable[Answered]) -> bool:
        """Whether it is a page of records in which more is new than its cursor."""
        seen = "\n".join(one.result.text for one in earlier) if self._this.result.lists else ""
        return bool(seen) and sum(self._now[at] not in seen for at in self.changed[:32]) > 1

    def _renumbered(self) -> bool:
        """Whether a page has given its elements new handles, one of which the call has just used."""
        used = any(_words(self._old[at]) & self._this.call.words - self._last.call.words for at in self.changed)
        return used and len(self.changed) > 2 and not self._this.call.pages

    def _is_data(self) -> bool:
        """Whether what changed is most of the result, or the rows of a table or a log."""
        if len(self.changed) <= 2:
            return False
        old = set(self._old)
        lines = [line for line in re.split(r"\n|\\n|\}", self._text) if not old.issuperset(_TOKEN.findall(line))]
        rows = max(Counter(_NUMBER.sub("", line).strip() for line in lines).values(), default=0)
        return rows > 2 or (len(self.changed) > FEW and 2 * len(self.changed) > len(self._now))

    def _figures(self, places: list[int]) -> Iterator[Figure]:
        spans = list(_TOKEN.finditer(self._text)) if places else []
        for at in places[:16]:
            parts = _NUMBER.split(self._now[at])
            split = {step: _NUMBER.split(row[at]) for step, row in self._rows.items()}
            rows = {step: row for step, row in split.items() if row[::2] == parts[::2]}
            # A size that has just gone from megabytes to gigabytes has few values in its unit.
            comparable = len(rows) > 1 and (2 * len(rows) > len(split) or [*split][-2] in rows)
            for index in range(1, len(parts), 2) if comparable else ():
                values = [float(row[index]) for row in rows.values()]
                if values[-1] != values[-2]:
                    start = spans[at].start() + sum(map(len, parts[:index]))
                    yield Figure(self._this, self._text, start, start + len(parts[index]), values, list(rows))


def _words(token: str) -> set[str]:
    return set(WORD.findall(token))
