"""Reading in remembered segments gives what reading the whole would."""

import itertools
import json
import random
import tracemalloc

import pytest

from proxy import dialects
from proxy.conversation import jsontext
from proxy.dialects.parsing import ParsedRequest

TRAPS = ['},{"role"', '}, {"role": "user"}', '"messages":[{"role"', "\\", "é☕", "\ud83d"]


def turn(api, text, ids):
    if api == "responses":
        said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}] * 2}
        return [said, *({"type": "function_call", "call_id": id, "name": "ls", "arguments": id} for id in ids)]
    if api == "messages":
        calls = [{"type": "tool_use", "id": id, "name": "ls", "input": {"path": id}} for id in ids]
        return [{"role": "assistant", "content": [{"type": "text", "text": text}, *calls]}]
    calls = [{"id": id, "function": {"name": "ls", "arguments": id}} for id in ids]
    return [{"role": "assistant", "content": text, "tool_calls": calls}]


def result(api, text, id):
    if api == "responses":
        return {"type": "function_call_output", "call_id": id, "output": text}
    if api == "messages":
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": text}]}
    return {"role": "tool", "tool_call_id": id, "content": text}


def body(api, seed):
    """Results come out of order, after a user's message, after the next turn, or never."""
    pick, ids = random.Random(seed), map(str, itertools.count())

    def text():
        return "x" * pick.randrange(pick.choice([10, 4000, 4000, 20_000])) + pick.choice(TRAPS)

    def user():
        return {"role": "user", "content": text()}

    messages, late = [{"role": "system", "content": text()} for _ in range(pick.randrange(4))], []
    for _ in range(pick.randrange(25)):
        called = [next(ids) for _ in range(pick.choice([0, 1, 1, 1, 9]))]
        after = [result(api, text(), id) for id in called if pick.random() < 0.9] + late
        after += [user() for _ in range(pick.choice([0, 0, 1, 12]))]
        pick.shuffle(after)
        late = [after.pop()] if after and pick.random() < 0.02 else []
        messages += turn(api, text(), called) + after
    messages = [one if pick.random() < 0.9 else dict(reversed(one.items())) for one in messages]
    key = dialects.BY_NAME[api].history
    fields = [("model", "m"), ("system", "Be brief."), ("instructions", "Be kind."), (key, messages)]
    fields += [("metadata", {key: [pick.choice([user(), {"role": text()}]) for _ in range(30)]})] * (seed % 4 == 0)
    pick.shuffle(fields)
    return json.dumps(dict(fields), **pick.choice([{}, {"separators": (",", ":")}, {"indent": 1}])).encode()


@pytest.mark.parametrize("seed", range(25))
def test_it_agrees_with_one_reading_of_the_whole(api, seed):
    dialect, raw = dialects.BY_NAME[api], body(api, seed)
    twice = raw[:-1] + b', "%b": [{"role": "user", "content": "Hi"}]}' % dialect.history.encode()

    for sent in (raw, raw, twice, raw.replace(b"xxx", b"xyx", 1), raw.replace(b"brief", b"quick")):
        parsed, whole = ParsedRequest(sent, dialect), jsontext.loads(sent)
        assert parsed.conversation == dialect.read(whole)
        assert list(parsed.whole().items()) == list(whole.items())
        assert parsed.fields | {dialect.history: whole[dialect.history]} == whole
    with pytest.raises(ValueError, match="Expecting"):
        ParsedRequest(raw[:-1], dialect)


def steps(api, count, size):
    messages = [one for n in map(str, range(count)) for one in (*turn(api, "", [n]), result(api, n * size, n))]
    return json.dumps({dialects.BY_NAME[api].history: [{"content": "Go.", "role": "user"}, *messages]}).encode()


def test_what_an_earlier_request_had_is_not_read_again(api):
    first, second = (ParsedRequest(steps(api, n, 1000), dialects.BY_NAME[api]).conversation.events for n in (99, 100))

    assert sum(one is other for one, other in zip(first, second, strict=False)) > 80


def test_the_json_of_a_long_history_is_never_in_memory_all_at_once():
    raw = steps("chat", 10_000, 1)
    tracemalloc.start()
    parsed = ParsedRequest(raw, dialects.CHAT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert len(parsed.conversation.events) == 10_001
    assert peak < 5 * len(raw)
