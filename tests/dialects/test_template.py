"""An event that is read without parsing must mean what parsing would say."""

import json
from dataclasses import replace

import pytest

from proxy.dialects import CHAT
from proxy.dialects.template import EventTemplate
from tests.support.gates import gate_for
from tests.support.streams import request


def event(text, more=""):
    delta = f'{{"content":{json.dumps(text, ensure_ascii=False)}{more}}}'
    return f'data: {{"model":"m","choices":[{{"delta":{delta}}}]}}\n\n'.encode()


def frame(raw):
    reply = CHAT.codec({"stream": True})
    reply.begin()
    return reply.read(raw)


def template(room=100):
    return replace(EventTemplate.of(frame(event("first"))), room=room)


@pytest.mark.parametrize("text", [" word", "caf\xe9", "}]}", 'a "b"\n'])
def test_other_words_are_read_alike(text):
    words = template()

    assert words.collect(event(text)) and words.collect(event(text))
    assert [words.drain()] == frame(event(text * 2)).pieces


@pytest.mark.parametrize(
    "chunk",
    [
        event("a", ',"tool_calls":[],"x":"b"'),
        event("a") + event("b"),
        event("a")[:-1],
        event("<"),
        event("x").replace(b"x", b"\\u003c"),
        event("\xe9" * 50),
    ],
)
def test_anything_else_is_left_to_the_parser(chunk):
    words = template()

    assert not words.collect(chunk) and not words.drain().fragment


@pytest.mark.parametrize("text", ["", " the"])
def test_only_so_many_words_wait_to_be_read(text):
    gate = gate_for("chat", request("chat", 0), [], runaway=False)
    gate.feed(event("first"))
    words = gate.lend_template()

    assert 100 < sum(words.collect(event(text)) for _ in range(5000)) < 2500


@pytest.mark.parametrize("text", ["m", "content"])
def test_a_word_that_stands_twice_makes_no_template(text):
    assert EventTemplate.of(frame(event(text))) is None
