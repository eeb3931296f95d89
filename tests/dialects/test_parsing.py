"""Parsing in remembered segments gives what parsing the whole would."""

import json
import random

import pytest

from proxy.conversation import jsontext
from proxy.dialects import parsing

TRAPS = ['},{"role"', '}, {"role": "user"}', '"messages":[{"role"', "\\", "é☕", "\ud83d"]


def body(seed):
    pick = random.Random(seed)

    def message(depth=0):
        nested = [message(depth + 1) for _ in range(pick.choice([0, 0, 3]) * (depth < 2))]
        fields = [("role", "user"), ("content", "x" * pick.randrange(4000) + pick.choice(TRAPS)), ("parts", nested)]
        return dict(fields if pick.random() < 0.9 else fields[::-1])

    fields = [("model", "m"), ("tools", [message() for _ in range(pick.choice([0, 9]))]), ("n", 1)]
    fields += [(pick.choice(["messages", "input"]), [message() for _ in range(pick.randrange(60))])]
    fields += [("metadata", {"messages": [message(), message()]})] * (pick.random() < 0.3)
    pick.shuffle(fields)
    layout = pick.choice([{}, {"separators": (",", ":")}, {"indent": 1}])
    return json.dumps(dict(fields), **layout).encode()


@pytest.mark.parametrize("seed", range(40))
def test_it_agrees_with_one_parse_of_the_whole(seed):
    raw = body(seed)
    twice = raw[:-1] + b', "messages": [1], "input": [2]}'

    for sent in (raw, raw, twice):
        assert parsing.parse(sent) == jsontext.loads(sent)
    with pytest.raises(ValueError, match="Expecting"):
        parsing.parse(raw[:-1])


def test_what_an_earlier_request_had_is_not_parsed_again():
    messages = [{"role": "user", "content": f"{n} " * 1000} for n in range(100)]
    first, second = (parsing.parse(json.dumps({"messages": messages[:end]}).encode()) for end in (99, 100))

    assert sum(one is other for one, other in zip(first["messages"], second["messages"], strict=False)) > 85
