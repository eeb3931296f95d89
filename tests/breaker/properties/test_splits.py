"""Where a stream is split changes nothing."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy.cli.demo.wire import WIRES, Completion
from proxy.dialects.framing import Events, Lines
from tests.support.gates import gate_for, through
from tests.support.rig import CAT, LS
from tests.support.shapes import SHAPES
from tests.support.streams import events, request

texts = st.text(st.sampled_from('ab {}"\\:\n\r\u2028\x85é☕😀'), max_size=30)
healthy = st.lists(st.tuples(st.sampled_from(["bash", "read"]), st.fixed_dictionaries({"path": texts})), max_size=3)
cuts = st.lists(st.floats(0, 1), max_size=12)


def split(data, cuts):
    ends = [0, *sorted(int(cut * len(data)) for cut in cuts), len(data)]
    return [data[start:end] for start, end in itertools.pairwise(ends)]


def bytewise(data):
    return [data[at : at + 1] for at in range(len(data))]


def output(api, chunks, repeats=5, **fields):
    troubles = []
    got = through(gate_for(api, request(api, repeats, **fields), troubles), chunks)
    assert not troubles
    return got


@pytest.mark.parametrize("api", WIRES)
@given(
    reply=st.builds(Completion, texts, healthy, texts), cuts=cuts, repeats=st.sampled_from([0, 5]), crlf=st.booleans()
)
def test_a_healthy_reply_comes_out_as_it_went_in(api, reply, cuts, repeats, crlf):
    data = b"".join(events(api, reply)).replace(b"\n", b"\r\n" if crlf else b"\n")
    whole = json.dumps(WIRES[api].whole(reply, "mock")).encode()

    assert output(api, split(data, cuts), repeats) == data
    assert output(api, split(whole, cuts), repeats, stream=False) == whole


@pytest.mark.parametrize(("api", "name"), SHAPES, ids=map(" ".join, SHAPES))
def test_each_shape_gives_the_same_whole_and_byte_by_byte(api, name):
    data = b"".join(SHAPES[api, name]([LS, ("read", {"path": "é☕"})]))
    assert output(api, bytewise(data)) == data

    data = b"".join(SHAPES[api, name]([CAT, LS]))
    edited, at_once = output(api, bytewise(data)), output(api, [data])
    assert b"yaml" not in edited
    assert edited.count(b"\n") == at_once.count(b"\n") > 0  # some lines carry the time


@pytest.mark.parametrize("framing", [Events, Lines])
@given(parts=st.lists(st.sampled_from([b"\n", b"\r", b"\r\n", b"\n\n", b"x", b"data: y"]), max_size=20), cuts=cuts)
def test_frames_do_not_depend_on_the_reads(framing, parts, cuts):
    data, at_once, in_parts = b"".join(parts), framing(), framing()
    frames = [frame for chunk in split(data, cuts) for frame in in_parts.split(chunk)]

    assert frames == at_once.split(data)
    assert b"".join(frames) + in_parts.pending == data
