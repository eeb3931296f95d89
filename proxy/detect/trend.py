"""Whether results that differ only in numbers are getting somewhere."""

import re
from itertools import pairwise
from operator import ne

from proxy.detect.calls import WORD, CallPrint, Effect
from proxy.detect.results import SHORT, ResultPrint, measures

# The results to look at: a steady trend shows in fewer than one with setbacks.
_STEADY = 7
_NOISY = 12
# An action that changes this many numbers at once changed a state, as a move in a game does.
_BOARD = 3
_NUMBER = re.compile(r"[0-9]{1,15}(?:\.[0-9]{1,9})?")
_SERIAL = re.compile(r"(?:#|\b(?:no|number|n|count(?:er)?|try|poll|check|query|run|turn|tick))\W{0,4}$", re.IGNORECASE)


def advances(call: CallPrint, results: list[ResultPrint], waits: bool) -> bool:
    """Whether some number in the call's results keeps going one way."""
    rows = [[float(number) for number in _NUMBER.findall(result.text)] for result in results[-_NOISY:]]
    if len({len(row) for row in rows[-_STEADY:]}) > 1:
        return True
    last = results[-1]
    if call.target and not last.failed and not measures(last.text):
        return False  # a file grows when the same text is added again
    if call.effect is Effect.RUNS and not (call.shell or last.failed) and sum(map(ne, rows[-1], rows[-2])) >= _BOARD:
        return True
    for index, column in enumerate(zip(*(row for row in rows if len(row) == len(rows[-1])), strict=True)):
        moves = [after - before for before, after in pairwise(column[-_STEADY:])]
        if not moves[-1]:
            continue
        if set(moves) <= ({1, 2} if last.failed else {1}) and not waits and _counts_calls(call, last, index):
            continue
        if min(moves) >= 0 or max(moves) <= 0 or _climbs(column) or _climbs(tuple(-value for value in column)):
            return True
    return False


def _climbs(column: tuple[float, ...]) -> bool:
    """Whether the last values are all above the first ones, and end on a record."""
    return len(column) >= _NOISY - 2 and min(column[-4:]) > max(column[:4]) and column[-1] > max(column[:-1])


def _counts_calls(call: CallPrint, result: ResultPrint, index: int) -> bool:
    """Whether the result's number `index`, which goes up by one with each call, may only be counting them."""
    between = _NUMBER.split(result.text)
    # In a longer text, a share or a total elsewhere says nothing about this number.
    near = f"{between[index][-20:]}0{between[index + 1][:20]}0"
    if measures(result.text if len(result.text) <= SHORT else f"0{near}"):
        return False
    if result.failed or call.effect is Effect.CHANGES or len(result.text) > SHORT:
        return True
    if len(WORD.findall(result.text)) <= 2 and "#" not in result.text:
        return False  # the number is all that it says
    return _SERIAL.search(between[index]) is not None
