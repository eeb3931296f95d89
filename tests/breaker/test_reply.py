"""The reply's state machine, as transcripts."""

import itertools
import json

import pytest

from proxy.breaker import events
from proxy.breaker.gate import Gate
from proxy.breaker.reply import ReplyState
from proxy.cli.demo.wire import Completion
from proxy.detect.verdict import Verdict
from proxy.dialects.framing import typed_event
from tests.support import streams
from tests.support.rig import CAT, LS
from tests.support.streams import ENDINGS, request
from tests.support.transcripts import Transcript

ORDER = events.StopOrdered(Verdict("operator", "An operator stopped this conversation."))
FAILURE = events.UpstreamFailed("No answer.")


def squeezed(names):
    return [name for name, _ in itertools.groupby(names)]


def recovering(api, **fields):
    """Its first further ask has just been made."""
    transcript = Transcript(api, request(api, **fields), mode="recover")
    transcript.answer(Completion(calls=[CAT]))
    assert transcript.reply.state is ReplyState.ASKING_AGAIN
    return transcript


def test_a_healthy_reply_is_recorded_before_its_ending_leaves(api):
    transcript = Transcript(api, request(api, 0))
    transcript.answer(reply := Completion("Look.", [CAT]))
    recorded = transcript.commands.index(*transcript.all(events.RecordReply))

    assert transcript.asked == [None]
    assert transcript.written.count(b"\n") == b"".join(streams.events(api, reply)).count(b"\n")
    assert not any(ENDINGS[api] in getattr(command, "data", b"") for command in transcript.commands[:recorded])
    assert transcript.reply.close()[0].generated == 10


def test_a_refusal_frees_the_model_then_is_recorded_and_then_ends(api):
    transcript = Transcript(api, request(api))

    assert transcript.answer(Completion(calls=[CAT]))[-5:] == [
        "HangUp",
        "RecordUsage",
        "RecordIncident",
        "RecordReply",
        "End",
    ]
    assert transcript.reply.state is ReplyState.DONE


@pytest.mark.parametrize("response", [[], None, "", 0, ["x"]])
def test_a_refusal_is_ended_though_the_servers_last_event_holds_no_response(response):
    transcript = Transcript("responses", request("responses"))
    *frames, _ = streams.events("responses", Completion(calls=[CAT]))
    last = typed_event({"type": "response.completed", "response": response})
    transcript.head()
    transcript.send(*map(events.DataReceived, [*frames, last]), events.UpstreamEnded())

    assert b"Stopped (repeat)" in transcript.written
    assert transcript.written.count(b"event: response.completed") == 1


def test_observing_records_the_loop_and_changes_no_byte(api):
    transcript = Transcript(api, request(api), mode="observe")
    frames = streams.events(api, Completion(calls=[CAT]))
    transcript.head()
    transcript.send(*map(events.DataReceived, frames), ORDER, events.UpstreamEnded())

    assert (transcript.written, transcript.actions) == (b"".join(frames), ["observed"])


def test_a_bug_of_ours_does_not_break_a_reply_that_is_only_observed(api, monkeypatch):
    transcript = Transcript(api, request(api), mode="observe")
    frames = streams.events(api, Completion(calls=[CAT]))
    transcript.head()
    monkeypatch.delattr(Gate, "feed")
    transcript.send(*map(events.DataReceived, frames), events.UpstreamEnded())

    assert (transcript.written, transcript.all(events.End)[0].complete) == (b"".join(frames), True)
    assert len(transcript.all(events.RecordFault)) == 1


def test_an_error_of_the_upstreams_is_relayed(api):
    transcript = Transcript(api, request(api))
    transcript.head(503)

    assert transcript.send(events.DataReceived(b"bu"), ORDER, events.UpstreamEnded(b"sy")) == ["Write", "End"]
    assert (transcript.all(events.Start)[0].status, transcript.written) == (503, b"busy")


def test_a_recovery_ends_with_the_first_new_call(api):
    transcript = recovering(api)
    transcript.answer(Completion(calls=[LS]))

    assert (transcript.actions, len(transcript.asked)) == (["recovered"], 2)
    assert (b"yaml" in transcript.written, transcript.written.count(ENDINGS[api]) > 0) == (False, True)
    assert transcript.all(events.RecordUsage)[-1].generated == 20
    assert transcript.all(events.RecordRecovery)[-1].discarded.generated == 10


@pytest.mark.parametrize("begun", [False, True])
def test_an_order_ends_a_recovery(api, begun):
    transcript = recovering(api)
    if begun:
        transcript.head()

    assert squeezed(transcript.send(ORDER))[0] == "HangUp"
    assert (b"Stopped (operator)" in transcript.written, transcript.reply.state) == (True, ReplyState.DONE)


def test_an_order_after_a_recoverys_call_has_left_does_not_say_that_it_was_refused(api):
    transcript = recovering(api)
    transcript.head()
    frames = streams.events(api, Completion(calls=[LS, ("read", {"path": "README"})]))
    transcript.send(*map(events.DataReceived, streams.before(frames, ENDINGS[api])), ORDER)

    assert (b"Stopped" in transcript.written, b"(operator)" in transcript.written) == (False, True)
    assert transcript.all(events.RecordReply)[0].turn.steps


def test_when_no_further_ask_is_answered_the_refusal_stands(api):
    transcript = recovering(api)
    while transcript.reply.state is ReplyState.ASKING_AGAIN:
        transcript.send(FAILURE)

    assert (b"Stopped (repeat)" in transcript.written, transcript.actions) == (True, ["refused"])


def test_tokens_are_estimated_where_the_server_gives_no_count(api):
    transcript = Transcript(api, request(api, 0))
    transcript.head()
    frames = streams.events(api, Completion(" ".join(f"w{n:02}" for n in range(100)) + " END"))
    transcript.send(*map(events.DataReceived, streams.before(frames, b"END")))

    assert 95 <= transcript.reply.close()[0].generated <= 105


@pytest.mark.parametrize("mode", ["refuse", "observe"])
def test_the_estimate_counts_a_written_call_that_is_refused(mode):
    written = f"<tool_call>{json.dumps({'name': CAT[0], 'arguments': CAT[1]})}</tool_call>"
    transcript = Transcript("chat", request("chat"), mode=mode)
    transcript.head()
    frames = streams.events("chat", Completion(f"{written} END"))
    transcript.send(*map(events.DataReceived, streams.before(frames, b"END")))

    assert transcript.reply.close()[0].generated == len(written) // 4


def test_a_heartbeat_needs_a_sign_of_life_from_the_upstream():
    transcript = Transcript("chat", request("chat"))
    *begun, more = streams.before(streams.events("chat", Completion(calls=[CAT])), b"db.yaml")
    transcript.head()

    assert transcript.send(*map(events.DataReceived, begun))[-1] == "SetTimer"
    assert transcript.send(events.Ticked()) == ["Write", "SetTimer"]
    assert transcript.send(events.Ticked()) == []
    assert transcript.send(events.DataReceived(more)) == ["Write", "SetTimer"]


def test_heartbeats_for_a_further_ask_that_is_never_answered_come_to_an_end(api):
    transcript = recovering(api)

    assert transcript.send(*[events.Ticked()] * 100).count("Write") == 60
