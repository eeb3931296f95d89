"""Whether a number that changes from one result to the next is getting somewhere, or only counting the calls."""

import re
from dataclasses import dataclass
from itertools import pairwise

from proxy.detect.calls import Effect
from proxy.detect.facts import Answered
from proxy.detect.pairs import WORD

# A steady trend shows in fewer values than one with setbacks.
_STEADY = 7
_UNSTEADY = 10
_NEAR = 24  # characters
_FEW_WORDS = 10
_TOTAL = re.compile(r"\s?%|[^\W\d]{0,3} ?(?:/|of|von|de|sur|из) ?\d")
# These only let a figure pass. Under any other label, it has to show by itself that it is progress.
_MEASURE = re.compile(r"progress|percent|process|complet|done|page|queue|depth|backlog|pending|size|bytes|rows|epoch")
_REMAINDER = re.compile(r"remain|left")
_SEGMENT_END = re.compile(r"[\n\[\]()<>|\u3002\uff08\uff09\u3010\u3011]|[.!?;] | [-\u2013\u2014] ")
_WRAPPING = frozenset({"exit", "exited", "process", "with", "code", "returncode", "output", "stdout", "done", "ok"})
_FIELD = re.compile(r'": ?("[^"]*"|[^ \d-])')  # a value that is no number
# Where a shell's error has the number of its line, and then that of a process.
_SHELL_ERROR = re.compile(r"sh: [^:\d]{0,12}(?:\d+: +)?$")


@dataclass(slots=True)
class Figure:
    """A number in the latest of several results that are otherwise alike."""

    step: Answered
    text: str
    start: int
    end: int
    values: list[float]  # oldest first
    places: list[int]  # the step that showed each value

    def advances(self) -> bool:
        result, falls = self.step.result, self.values[-1] < self.values[-2]
        if not self._one_way() or _SHELL_ERROR.search(self._before):
            return False
        aims = falls or self._has_total()
        # An error's line number climbs, and so does the size of a file that gets the same text again.
        if not aims and (result.failed or result.declines or self.step.call.effect is Effect.CHANGES):
            return False
        return not self.counts() or (aims and self.step.waits) or self._is_measure() or self._is_answer(aims)

    def varies(self) -> bool:
        """Whether it is what a sweep measures, given that the call's values changed."""
        written = self.text[self.start : self.end]
        is_id = len(written) > 8 and "." not in written
        if self.step.result.failed or self.step.result.declines or is_id:
            return False
        return not self.counts() or (abs(self.values[-1] - self.values[-2]) != 1 and self._is_answer(aims=True))

    def nears_total(self) -> bool:
        total = re.match(r"\D{1,6}?(\d{1,15})", self.text[self.end :]) if self._has_total() else None
        return total is not None and self.values[-2] < self.values[-1] <= int(total[1])

    def counts(self) -> bool:
        """Whether it moves by a fixed amount, from result to result or with each step in between."""
        moves = [(b - a, j - i) for (i, a), (j, b) in pairwise(zip(self.places, self.values, strict=True)) if a != b]
        return 1 in (len({round(move, 6) for move, _ in moves}), len({round(move / gap, 6) for move, gap in moves}))

    def _one_way(self) -> bool:
        values = self.values if self.values[-1] > self.values[-2] else [-value for value in self.values]
        if all(before <= after for before, after in pairwise(values[-_STEADY:])):
            return True
        return len(values) >= _UNSTEADY and min(values[-4:]) > max(values[:4]) and values[-1] == max(values)

    @property
    def _before(self) -> str:
        return self.text[max(0, self.start - _NEAR) : self.start]

    def _has_total(self) -> bool:
        return bool(_TOTAL.match(self.text, self.end)) or "total" in self.text[self.end : self.end + 2 * _NEAR].lower()

    def _is_measure(self) -> bool:
        """Whether its label says that it measures work."""
        before, after = re.split(r"[\n,{]|\. ", self._before)[-1], self.text[self.end : self.end + _NEAR // 2]
        label, result = f"{before} {re.split(r'[,}]', after.partition(chr(10))[0])[0]}".lower(), self.step.result
        if result.declines or (result.blank and len(self.text) < 100):
            return False
        remains = len(self.text) < 100 and not result.failed and not self.text.endswith(("]", ")"))
        return bool(_MEASURE.search(label) or (remains and _REMAINDER.search(label)))

    def _is_answer(self, aims: bool) -> bool:
        """Whether it is what the result has to say, and no header, footer or field beside that."""
        text, call, result = self.text, self.step.call, self.step.result
        if result.declines:
            return False
        if text.startswith("{"):
            if "total" in text[self.end : self.end + 2 * _NEAR].lower():
                return not result.failed
            others = [value for value in _FIELD.findall(text) if value.strip('"') not in call.values]
            return not others and text.count(":") <= (3 if aims else 2)
        *before, left = _SEGMENT_END.split(text[: self.start])
        right, *after = _SEGMENT_END.split(text[self.end :])
        rest = WORD.findall(" ".join(before + after).lower())
        words = sum(word.isalpha() if word.isascii() else len(word.encode()) / 6 for word in WORD.findall(left + right))
        by_one = abs(self.values[-1] - self.values[-2]) == 1
        beside = sum(word not in _WRAPPING and not word.isdigit() for word in rest)
        # A percentage, or a number on a line of its own, may have a heading.
        if beside <= 2 and (right.startswith("%") or not (words or by_one)):
            return True
        if beside or words > _FEW_WORDS:
            return False
        return aims or (not rest and not left.endswith("#") and (words <= 2 or not by_one))
