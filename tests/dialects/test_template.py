"""An event that is read without parsing must mean what parsing would say."""

import json

import pytest

from proxy.dialects import CHAT
from proxy.dialects.template import EventTemplate


def event(text, more=""):
    delta = f'{{"content":{json.dumps(text, ensure_ascii=False)}{more}}}'
    return f'data: {{"model":"m","choices":[{{"delta":{delta}}}]}}\n\n'.encode()


def frame(raw):
    reply = CHAT.codec({"stream": True})
    reply.begin()
    return reply.read(raw)


@pytest.mark.parametrize("text", [" word", "caf\xe9", "}]}", 'a "b"\n'])
def test_another_word_is_read_alike(text):
    assert EventTemplate.of(frame(event("first"))).read(event(text)) == frame(event(text)).pieces[0].fragment


@pytest.mark.parametrize(
    "chunk", [event("a", ',"tool_calls":[],"x":"b"'), event("a") + event("b"), event(""), event("a")[:-1]]
)
def test_anything_else_is_left_to_the_parser(chunk):
    assert EventTemplate.of(frame(event("first"))).read(chunk) == ""


@pytest.mark.parametrize("text", ["m", "content"])
def test_a_word_that_stands_twice_makes_no_template(text):
    assert EventTemplate.of(frame(event(text))) is None
