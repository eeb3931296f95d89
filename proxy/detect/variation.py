"""How a call differs from the last one of its kind.

Twenty lookups that all come back empty are a batch if they work through a list, and guesses if the model makes them up.
"""

import re

from proxy.conversation import IMAGE
from proxy.detect.calls import CallPrint, Effect
from proxy.detect.prints import Print
from proxy.detect.results import SHORT, ResultPrint

# A batch that has run this long was let through while its list was still in sight.
_ESTABLISHED = 32
_UNMOVED = 4
_NO_DIGITS = str.maketrans("", "", "0123456789")
_RANGE = re.compile(r"(?<![0-9])([0-9]{1,12}) ?(?:to|through|and|-|\u2013|\.\.) ?\D{0,12}?([0-9]{1,12})")


def _place(call: CallPrint) -> int:
    return sum(int(number[:12]) for number in call.position)


def _shows_screen(call: CallPrint, result: ResultPrint) -> bool:
    # "Screenshot taken" says nothing of what it shows.
    return "shot" in call.family.lower() and (IMAGE in result.text or "\n" in result.text or len(result.text) > SHORT)


class Variation:
    def __init__(self, call: CallPrint, earlier: list[Print], asked: list[str]) -> None:
        self._call, self._earlier, self._asked = call, earlier, asked
        self._kin = kin = [p.call for p in earlier if p.call.family == call.family]
        self.first = not kin
        # Another try at changing the same file is no next item, whatever words it takes from that file.
        self._retries = bool(kin and call.target) and call.target == kin[-1].target
        # Several calls may take turns on each item, so the closest of the last few is the one to compare with.
        before = min(reversed(kin[-3:]), key=lambda other: len(other.words ^ call.words), default=call)
        self._added, self._dropped = call.words - before.words, before.words - call.words
        uses = [other for other in kin if not self._added.isdisjoint(other.words)]
        self._unused = bool(self._added.difference(*(other.words for other in uses)))
        # It is no rewording: half its words or more were never used.
        self._unrelated = not uses and 2 * len(self._added) >= len(call.words)
        # Only numbers changed.
        stems = {"", *(word.translate(_NO_DIGITS) for word in self._dropped)}
        self.counts = bool(self._added) and all(
            not w.isalpha() and w.translate(_NO_DIGITS) in stems for w in self._added
        )
        self.pages = self.counts and call.position != before.position
        # The same sentence in words that were all used before, for the same recipient.
        self.rewords = bool(kin) and not self._unused and not self.counts and call.rest == kin[-1].rest
        # A word that is new took the place of another.
        self.swaps = (self._unused or self.counts) and call.length == before.length

    @property
    def in_range(self) -> bool:
        """Whether the new number lies in a range that the user named."""
        values = [int(word) for word in self._added if word.isascii() and word.isdigit() and len(word) < 13]
        ranges = [(int(low), int(high)) for text in self._asked for low, high in _RANGE.findall(text)]
        return any(low <= value <= high for low, high in ranges for value in values)

    def had_content(self, result: ResultPrint) -> bool:
        """Whether calls of this kind once answered otherwise, as the pages before the end do."""
        kin = (p.result for p in self._earlier if p.call.family == self._call.family)
        return any(other and not other.failed and other.pieces != result.pieces for other in kin)

    def is_item(self, result: ResultPrint) -> bool:
        """Whether the call takes the next item of a batch, so that any answer about that item is news."""
        if self._retries and not self._call.shell:
            return False
        if self._call.searches and not result.failed and len(result.text) > SHORT and not self.counts:
            return False  # known hits, for other words
        if result.answers and self._unused and self._dropped:
            return True
        about_item = result.absent or any(len(word) > 2 and word in result.text for word in self._added)
        if result.failed and not about_item and not (self._call.shell and self._call.effect is Effect.CHANGES):
            return False
        if self.counts and (not result.failed or self.in_range):
            return True
        return self.listed(result) or (self.swaps and len(self._kin) > _ESTABLISHED and not result.failed)

    def probes(self, result: ResultPrint) -> bool:
        """Whether the call looks for another thing, which is not there either. That can be what it was to find out."""
        if self._call.effect is not Effect.LOOKS or self.counts or not self._unused:
            return False
        return result.absent or (self._unrelated and not result.failed and len(result.text) <= SHORT // 2)

    def reads_on(self, result: ResultPrint) -> bool:
        """Whether a full page lies beyond the earlier ones, so that it is new even if its rows look like theirs."""
        if not self.pages or len(result.text) <= SHORT or result.failed:
            return False
        if any(p.result and p.result.content == result.content for p in self._earlier):
            return False
        pages = [other for other in self._kin if all(map(str.isdigit, other.words ^ self._call.words))]
        return all(_place(other) < _place(self._call) for other in pages)

    @property
    def misses(self) -> bool:
        """Whether the call is one more click or scroll, elsewhere, after several that left the screen as it was."""
        if not self.counts or self._call.shell or len(self._earlier) < 2 * _UNMOVED:
            return False
        acts, looks = self._earlier[-2 * _UNMOVED :: 2], self._earlier[1 - 2 * _UNMOVED :: 2]
        screens = {p.result.same if p.result and _shows_screen(p.call, p.result) else None for p in looks}
        return len(screens) == 1 and None not in screens and all(p.call.family == self._call.family for p in acts)

    def listed(self, result: ResultPrint) -> bool:
        """Whether one message or result names both this item and the one before it."""
        words = sorted(self._added | self._dropped, key=len, reverse=True)
        if not self._added or not self._dropped or len(words) > 12 or len(words[0]) < 2:
            return False
        if not self._unused and any(other.words == self._call.words for other in self._kin):
            return False
        family = self._call.family
        # A search's own hits are no list if they keep coming back: each rewording finds its words there.
        own = self.swaps and (result.failed or len(result.text) <= SHORT // 2)
        texts = [p.result.text for p in self._earlier if p.result and (own or p.call.family != family)]
        for text in self._asked + texts if self._unused or self.swaps or self._takes_turns() else ():
            if words[0] in text and all(word in text for word in words):
                return True
        return False

    def _takes_turns(self) -> bool:
        """Whether the call just before was about the same item."""
        return self._added <= self._earlier[-1].call.words
