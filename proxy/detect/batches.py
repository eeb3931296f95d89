"""Where a call's new values came from.

Twenty lookups that all come back empty are a batch if they work through a list, and guesses if the model makes them up.
"""

import re
from collections.abc import Iterable, Sequence
from operator import ne

from proxy.conversation import Step
from proxy.detect.calls import Effect
from proxy.detect.facts import StepFacts
from proxy.detect.news import tokens
from proxy.detect.noise import FEW, clip
from proxy.detect.pairs import WORD
from proxy.detect.results import SHORT

_NO_DIGITS = str.maketrans("", "", "0123456789")
_NUMBER = re.compile(r"(?<![0-9])[0-9]{1,12}(?![0-9])")
# Two numbers with a word or a sign between them, in any language.
_RANGE = re.compile(r"(?<![0-9])(?=([0-9]{1,12})[^0-9\n,]{1,24}([0-9]{1,12}))")
_COMPOUND = re.compile(r"\b[^\W_]++(?:[-_.:]++[^\W_]++)++")
_ALNUM = re.compile("[0-9A-Za-z]")
_LINE_NUMBER = re.compile(r"(?:^|\n|\\n) *[0-9]+(?:[\t:|\u2192]|\\t)")


class Variation:
    """How a call differs from the closest of the last few of its kind."""

    def __init__(self, this: StepFacts, earlier: Sequence[StepFacts]) -> None:
        self._call = call = this.call
        self._earlier = earlier
        self.kin = kin = [one for one in earlier if one.call.family == call.family]
        # Several calls may take turns on each item.
        self._before = before = min(kin[:-4:-1], key=lambda one: len(one.call.words ^ call.words), default=this).call
        self.added, self._dropped = call.words - before.words, before.words - call.words
        self.unused = self.added.difference(*(one.call.words for one in kin))
        stems = {"", *(word.translate(_NO_DIGITS) for word in self._dropped)}
        # Only numbers changed.
        self.counts = bool(self.added) and all(not w.isalpha() and w.translate(_NO_DIGITS) in stems for w in self.added)
        # A word that is new took the place of another.
        self.swaps = bool(self.unused or self.counts) and call.length == before.length

    def narrows(self) -> bool:
        """Whether it is an earlier request with a part left out, to find which part is at fault."""
        words, fields = self._call.words, self._call.wording.count(b"|")
        return len(words) > 8 and any(
            words < one.call.words and fields < one.call.wording.count(b"|") for one in self.kin
        )

    def rewords(self) -> bool:
        """Whether it says the same to the same recipient, in words that were all used before."""
        changed = [value for value in self._call.values if value not in self._before.values]
        moved = sum(map(ne, self._call.wording.split(), self._before.wording.split()))
        return not self.unused and moved > 1 and bool(changed) and all(value.count(" ") > 2 for value in changed)

    def blames_another_value(self, error: str) -> bool:
        return any(value in error for value in self._call.values if value in self._before.values)

    def in_range(self, prompts: Iterable[str], totals: bool) -> bool:
        """Whether its new number lies in a range that the user named; with `totals`, "100 records" is one."""
        values = [int(number) for word in self.added for number in _NUMBER.findall(word)] if self.counts else []
        values = [] if self._call.shell and self._call.pages else values
        for text in map(clip, prompts) if values else ():
            ranges = _RANGE.findall(text) + [("0", total) for total in _NUMBER.findall(text) if totals]
            if any(int(low) <= value <= int(high) for low, high in ranges for value in values):
                return True
        return False

    def listed(self, texts: Iterable[str]) -> bool:
        """Whether one text names both this item and the one before it."""
        used = {value for one in self.kin for value in one.call.values}
        old = [value for value in self._before.values if value not in self._call.values]
        items = [(value, old[0]) for value in self._call.values if value not in used and old][:1]
        if self.swaps and self.unused and self._dropped and len(self.added) <= 8:
            items.append((max(sorted(self.unused), key=len), max(sorted(self._dropped), key=len)))
        # A name such as `cart-api` may be new though its words are not.
        mine, last = _compounds(self._call.values), _compounds(self._before.values)
        if last - mine and (fresh := mine - last) and (fresh := fresh - _compounds(used)):
            items.append((min(fresh), min(last - mine)))
        # A small number or a letter stands in any text.
        items = [item for item in items if len(item[0]) > 1 and not (self.counts and self._call.pages)]
        texts = texts if items else ()
        return any(new in text and _names(text, new) and _names(text, last) for text in texts for new, last in items)

    def handed(self, steps: Sequence[Step]) -> bool:
        """Whether it uses what a call has just handed out, such as a cursor or the next item of a queue."""
        for at in range(len(self._earlier) - 1, max(len(self._earlier) - 1 - FEW, -1), -1):
            giver, text = self._earlier[at], clip(steps[at].result or "")
            if giver.failed or giver.call.effect is Effect.CHANGES:
                continue  # to make a thing only to use it is no progress
            if any(_names(text, word) for word in self.unused - giver.call.words):
                kin = [i for i in range(at) if self._earlier[i].call.family == giver.call.family]
                new = {*tokens(text)} - {*tokens(clip(steps[kin[-1]].result or ""))} if kin else set()
                # A page that renumbers its elements hands out nothing.
                stems = [stem for token in new if WORD.search(stem := token.translate(_NO_DIGITS))]
                # Nor does a full page in which only the cursor is new.
                full = giver.call.family == self._call.family and len(text) > SHORT and "[]" not in text
                return (2 if full else 1) <= len(new) <= FEW and len(stems) == len(set(stems))
        return False


def _compounds(values: Iterable[str]) -> set[str]:
    return set(_COMPOUND.findall(" ".join(values)))


def _names(text: str, name: str) -> bool:
    """Whether the text holds the name as a whole word, and not as a line's number."""
    at = -1
    for _ in range(50):
        if (at := text.find(name, at + 1)) < 0:
            break
        end = at + len(name)
        numbers = name.isdigit() and _LINE_NUMBER.search(text, max(at - 8, 0), end + 2)
        # A harness may wrap the output in JSON.
        before = "" if text.endswith(("\\n", "\\t"), 0, at) else text[at - 1 : at]
        if not (numbers or _ALNUM.search(before + text[end : end + 1])):
            return True
    return False
