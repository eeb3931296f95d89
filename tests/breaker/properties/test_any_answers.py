"""Whatever each ask brings, and whenever an order or a tick comes, the reply ends once and without the looped call."""

import json
import random
import re

import pytest

from proxy.breaker import events
from proxy.cli.demo.wire import WIRES, Completion
from proxy.detect.verdict import Verdict
from tests.support.rig import CAT, LS
from tests.support.streams import ERRORS, request
from tests.support.transcripts import Transcript

ORDER = events.StopOrdered(Verdict("operator", "An operator stopped this conversation."))
WRITTEN = '<invoke name="bash"><parameter name="command">cat db.yaml</parameter></invoke>'
TEXTS = ["", "", "Look.", f"See. {WRITTEN} So.", "a <inv"]
CALLS = [[], [CAT], [CAT], [CAT], [LS], [CAT, LS], [LS, CAT], [LS] * 10]


def answer(pick, api, stream):
    """The events of one ask."""
    failed = events.UpstreamFailed("No answer.")
    if pick.random() < 0.1:
        return pick.choice([[failed], [events.HeadReceived(503, []), events.UpstreamEnded(b"busy")]])
    reply, wire = Completion(pick.choice(TEXTS), pick.choice(CALLS), pick.choice(["", "Hm."])), WIRES[api]
    head = events.HeadReceived(200, [(b"content-type", wire.stream_type.encode() if stream else b"application/json")])
    frames = list(wire.stream(reply, "mock")) if stream else [json.dumps(wire.whole(reply, "mock")).encode()]
    ending = [events.UpstreamEnded()]
    if pick.random() < 0.25:
        frames = frames[: pick.randrange(len(frames))]
        error = [events.DataReceived(ERRORS[api])] * stream
        ending = pick.choice([ending, [failed], [*error, *ending], [events.UpstreamEnded(framed=False)]])
    return [head, *map(events.DataReceived, frames), *ending]


def play(seed, api, stream):
    pick = random.Random(seed)
    fields = {"tool_choice": pick.choice(["auto", "auto", "required"])}
    recover = {"fallback": pick.choice([None, {"model": "big"}])}
    mode = pick.choice(["refuse", "recover", "recover"])
    transcript = Transcript(api, request(api, stream=stream, **fields), mode=mode, recover=recover)
    asks, due = 0, []
    while not transcript.all(events.End):
        if asks < (asks := len(transcript.all(events.Ask))):
            due = answer(pick, api, stream)
        chance = pick.random()
        transcript.send(ORDER if chance < 0.004 else events.Ticked() if chance < 0.05 else due.pop(0))
    return transcript


@pytest.mark.parametrize("seed", range(4))
def test_the_reply_ends_once_and_without_the_looped_call(api, stream, seed):
    for case in range(seed * 25, seed * 25 + 25):
        transcript = play(case, api, stream)
        sent = [type(command) for command in transcript.all(events.Start | events.Write | events.End)]
        unquoted = re.sub(rb"`bash [^`]*`", b"", transcript.written)

        assert sent == [events.Start, *[events.Write] * (len(sent) - 2), events.End], case
        assert b"yaml" not in unquoted, case
        assert not stream or not transcript.all(events.RecordFault), case
