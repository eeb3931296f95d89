"""Turns the words that a person searches for into an SQL condition."""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

_MOST_WORDS = 12


class Place(NamedTuple):
    text: str  # an expression
    rows: str = ""  # `TABLE WHERE ...`, if the text is in other rows
    is_json: bool = False


def matching(search: str, places: Sequence[Place]) -> tuple[str, dict[str, Any]]:
    """The condition that each word is in one of the places, in any letter case, and the values that it names."""
    conditions, values = ["1"], dict[str, Any]()
    for word in search.replace("\u2026", " ").split()[:_MOST_WORDS]:
        tests = []
        for place in places:
            for spelling in _in_json(word) if place.is_json else [word]:
                name = f"word{len(values)}"
                values[name] = "%" + re.sub("[!%_]", r"!\g<0>", spelling.casefold()) + "%"
                test = f"{place.text if spelling.isascii() else f'casefold({place.text})'} LIKE :{name} ESCAPE '!'"
                tests.append(f"EXISTS (SELECT 1 FROM {place.rows} AND {test})" if place.rows else test)
        conditions.append(f"({' OR '.join(tests)})")
    return " AND ".join(conditions), values


def _in_json(word: str) -> set[str]:
    """As JSON holds it, and as it holds a call's arguments, which are JSON themselves and may be all ASCII."""

    def escaped(text: str, only_ascii: bool = False) -> str:
        return json.dumps(text, ensure_ascii=only_ascii)[1:-1]

    return {escaped(word), escaped(escaped(word)), *(escaped(escaped(case, True)) for case in (word, word.lower()))}
