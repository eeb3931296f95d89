"""Measures how much of a text is new, in pairs of neighbouring words. This needs no word list for any script."""

import re
from collections.abc import Container
from itertools import pairwise

# Ten times as fast as `in`, on the hundreds of kilobytes that are known.
from stringzilla import contains  # type: ignore[import-not-found]

# Scripts without spaces. A run of their characters is one long word.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30ff\u3400-\u9fff"
WORD = re.compile(rf"[{UNSPACED}]+|[^\W_{UNSPACED}]+")
_FOREIGN = re.compile(rf"([{UNSPACED}]+)|[^\x00-\x7f\w]")
# A pair never spans two lines or two fields, whose order may change by itself.
_BREAKS = b'\n\r{}"'
_SPACES = bytes(10 if byte in _BREAKS else byte if byte > 127 or bytes([byte]).isalnum() else 32 for byte in range(256))
_LINE_NUMBER = re.compile(r'[\n"] *+[0-9]{1,7}(?:[\t:|\u2192]|[.)] )')
_DIGIT = re.compile(rb"[0-9]")
# Counters and ids come by the handful, so it takes many new numbers to make data.
_NUMERIC = 0.25
# Records and boilerplate are made of known pairs. Three lines that join them in new ways are news.
_SENTENCE = 1.4
_NUMBERED = re.compile(rb"[^ 0-9]*+[0-9][^ ]*")


def wording(text: str) -> bytes:
    """The words of a text, each between single spaces, with a `|` for each break and without line numbers."""
    text = _LINE_NUMBER.sub("\n", "\n" + text.replace("\\n", "\n").replace("\\t", "\t"))
    data = (text if text.isascii() else _FOREIGN.sub(r" \1 ", text)).encode()
    return b" %b | " % b" ".join(data.translate(_SPACES).replace(b"\n", b" | ").split())


def _is_new_sentence(line: bytes, known: bytes) -> bool:
    phrase = max(_NUMBERED.split(line), key=len)
    return phrase.count(b" ") > 4 and not contains(known, phrase)


def count_new(mine: bytes, known: bytes, enough: float, skip: Container[str] = (), *, sentences: bool = False) -> float:
    """How many pairs of one wording the other lacks, up to `enough`. Those with a word in `skip` do not count.

    With `sentences`, known pairs count in a new order too. A model that does this in its calls only rewords itself.
    """
    count, seen = 0.0, set()
    # A lookup that fails has read all that is known, so the longest go first: they are the likeliest to be new.
    for line in sorted(dict.fromkeys(mine.split(b"|")), key=len, reverse=True):
        if contains(known, b"|%b|" % line):
            continue
        words = line.split()
        skipped = [word for word in words if word.decode() in skip]
        if sentences and all(map(_DIGIT.search, skipped)) and _is_new_sentence(line, known):
            count += _SENTENCE
        elif len(words) > 2 and not skipped:
            count += _NUMERIC
        for pair in sorted(pairwise([b"|", *words, b"|"]), key=lambda pair: -len(pair[0]) - len(pair[1])):
            if pair in seen or pair[0].decode() in skip or pair[1].decode() in skip:
                continue
            seen.add(pair)
            if not contains(known, text := b" %b %b " % pair) and text != b" | | ":
                count += _NUMERIC if _DIGIT.search(text) else 1 if text.isascii() else 1 + len(text) // 30
                if count >= enough:
                    return count
    return count
