"""The upstream fails in every way, at every stage."""

import gzip
import json
import socket

import pytest

from proxy.cli.demo.wire import WIRES, Completion
from tests.support.agents import API_ERRORS, PATHS
from tests.support.raw import Raw
from tests.support.rig import CAT, LS
from tests.support.streams import ENDINGS, ERRORS, before, events, fetch, request, streaming, stuck

WRITE = ("write", {"path": "notes", "text": "one two three four"})
# Ollama's calls arrive whole.
fragmenting = pytest.mark.parametrize("api", ["chat", "responses", "messages"])
RECOVER = {"mode": "recover"}


def garbled(api):
    return b'{"message": {"content": "yaml\n' if api == "ollama" else b'data: {"delta": "yaml\n\n'


async def test_a_refused_connection_is_a_502_that_names_the_cause(start, api, stream):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        rig = await start(upstream=f"http://127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(API_ERRORS, match="Connection refused") as raised:
            await rig.agent(api, stream).ask()

    assert (raised.value.status_code, rig.count("upstream_errors", kind="unreachable")) == (502, 1)


async def test_a_host_that_never_accepts_is_a_502_after_a_while(start, http):
    # Once the backlog is full, further attempts get no answer, as from a machine that is switched off.
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full, socket.create_connection(full.getsockname()):
        rig = await start(upstream=f"http://127.0.0.1:{full.getsockname()[1]}")
        response = await http.post(rig.url + PATHS["chat"], json=request("chat"), timeout=60)

    assert response.status_code == 502
    assert response.json()["error"]["message"].count("the connection timed out") == 1


async def _reset(peer):
    peer.reset()


NO_ANSWERS = {
    "reset": _reset,
    "close": lambda peer: peer.write(b""),
    "half the headers": lambda peer: peer.write(b"HTTP/1.1 200 OK\r\nset-cookie: SECRET\r\nconte"),
    "not http": lambda peer: peer.write(b"SSH-2.0-OpenSSH SECRET\r\n\r\n"),
    "no such status": lambda peer: peer.answer(status=999),
    "two lengths": lambda peer: peer.answer(headers=b"content-length: 1\r\n"),
}


@pytest.mark.parametrize("how", NO_ANSWERS)
async def test_no_answer_is_a_502_that_quotes_no_key(start, http, caplog, how):
    model = Raw(NO_ANSWERS[how])
    async with model.serving() as url:
        rig = await start(upstream=url.replace("//", "//me:SECRET@"))
        for path in (PATHS["chat"], "/v1/embeddings"):
            response = await http.post(f"{rig.url}{path}?key=SECRET", json=request("chat"))
            assert (response.status_code, response.json()["error"]["code"]) == (502, "upstream_unreachable")
            assert "SECRET" not in response.text + caplog.text

    assert len(model.received) == 2


@pytest.mark.parametrize("then", ["reset", "close"])
async def test_a_stream_that_breaks_off_is_an_error_and_breaks_off(start, http, api, then):
    frames = before(events(api, Completion("One two three.")), b"three")
    rig = await start(model=Raw(streaming(api, [*frames, garbled(api)[:12]], then)))
    status, got, broke = await fetch(http, rig, api, request(api, 0))

    assert (status, broke, b"upstream_broken" in got, ENDINGS[api] in got) == (200, True, True, False)
    with pytest.raises(API_ERRORS, match="broke off"):
        await rig.agent(api).ask()


@pytest.mark.parametrize("mode", ["off", "observe"])
async def test_a_break_also_shows_where_nothing_is_guarded(start, http, mode):
    rig = await start(
        model=Raw(streaming("chat", events("chat", Completion("One"))[:2], "close")), policy={"mode": mode}
    )

    assert (await fetch(http, rig, "chat", request("chat")))[2]
    assert rig.count("upstream_errors", kind="broken") == 1


@pytest.mark.parametrize("complete", [True, False])
async def test_a_stream_that_ends_with_its_connection_counts_only_if_complete(start, http, api, complete):
    frames = events(api, Completion("One two three."))
    body = b"".join(frames if complete else before(frames, b"three"))
    head = b"HTTP/1.0 200 OK\r\ncontent-type: %s\r\n\r\n" % WIRES[api].stream_type.encode()
    rig = await start(model=Raw(lambda peer: peer.write(head + body)))
    _, got, broke = await fetch(http, rig, api, request(api, 0))

    assert (got.startswith(body), broke) == (True, not complete)


async def test_half_a_whole_reply_is_a_502(start, http, api):
    rig = await start(model=Raw(lambda peer: peer.write(b'HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{"id": ')))
    status, got, _ = await fetch(http, rig, api, request(api, stream=False))

    assert (status, b"upstream_broken" in got) == (502, True)


@fragmenting
@pytest.mark.parametrize("then", ["end", "close", "reset", "last event"])
async def test_half_a_held_call_is_never_delivered(start, http, api, then):
    frames = events(api, Completion("Look.", [CAT]))
    half = before(frames, b"db.yaml")
    last = [b"data: [DONE]\n\n"] if api != "messages" else frames[-1:]
    rig = await start(model=Raw(streaming(api, half + last) if then == "last event" else streaming(api, half, then)))
    _, got, broke = await fetch(http, rig, api, request(api))

    assert (broke, b"upstream_broken" in got, b"bash" in got, ENDINGS[api] in got) == (True, True, False, False)


@fragmenting
async def test_half_a_call_after_a_dropped_one_gets_no_ending(start, http, api):
    rig = await start(model=Raw(streaming(api, before(events(api, Completion(calls=[CAT, WRITE])), b"three"))))
    _, got, broke = await fetch(http, rig, api, request(api))

    assert (broke, b"upstream_broken" in got, ENDINGS[api] in got) == (True, True, False)


LENGTH = {
    "chat": (b'"finish_reason": "tool_calls"', b'"finish_reason": "length"', b'"length"'),
    "responses": (b"response.completed", b"response.incomplete", b"response.incomplete"),
    "messages": (b'"stop_reason": "tool_use"', b'"stop_reason": "max_tokens"', b"max_tokens"),
}


@fragmenting
async def test_a_call_cut_by_the_token_limit_keeps_that_ending_after_a_dropped_one(start, http, api):
    usual, cut, shown = LENGTH[api]
    frames = events(api, Completion(calls=[CAT, ("write", '{"text": "one tw')]))
    rig = await start(model=Raw(streaming(api, [frame.replace(usual, cut) for frame in frames])))
    _, got, _ = await fetch(http, rig, api, request(api))

    assert (b"[loopbreak] Dropped" in got, shown in got) == (True, True)


async def test_a_text_that_ends_without_a_finish_reason_passes_as_it_is(start, http, api):
    frames = before(events(api, Completion("One two three.")), b"three")
    rig = await start(model=Raw(streaming(api, frames)))

    assert await fetch(http, rig, api, request(api)) == (200, b"".join(frames), False)


async def test_a_break_after_the_ending_loses_no_refusal(start, api):
    rig = await start(model=Raw(streaming(api, events(api, Completion(calls=[CAT])), "close")))

    assert (await stuck(rig, api).ask()).refused


async def test_the_servers_error_passes_as_it_is(start, http, api):
    frames = [*before(events(api, Completion("One two three.")), b"three"), ERRORS[api]]
    rig = await start(model=Raw(streaming(api, frames)))

    assert await fetch(http, rig, api, request(api)) == (200, b"".join(frames), False)


async def test_what_came_together_with_the_break_is_not_lost(start, http, api):
    said = b"".join([*before(events(api, Completion("One two three.")), b"three"), ERRORS[api]])
    head = (
        b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\ntransfer-encoding: chunked\r\n\r\n" % WIRES[api].stream_type.encode()
    )
    rig = await start(model=Raw(lambda peer: peer.write(b"%b%x\r\n%b\r\n" % (head, len(said), said))))

    assert await fetch(http, rig, api, request(api)) == (200, said, True)


@pytest.mark.parametrize("goes_on", [False, True])
async def test_the_servers_error_takes_a_held_call_with_it(start, http, api, goes_on):
    frames = events(api, Completion("Look.", [CAT]))
    half = frames[:-1] if api == "ollama" else before(frames, b"db.yaml")
    rig = await start(model=Raw(streaming(api, [*half, ERRORS[api], *frames[len(half) :] * goes_on])))
    _, got, _ = await fetch(http, rig, api, request(api))

    assert (b"Look." in got, ERRORS[api] in got, b"bash" in got, b"yaml" in got) == (True, True, False, False)


async def test_a_failed_response_does_not_list_the_held_call(start, http):
    frames = events("responses", Completion(calls=[CAT]))
    rig = await start(model=Raw(streaming("responses", [*frames[:-1], frames[-1].replace(b".completed", b".failed")])))
    _, got, _ = await fetch(http, rig, "responses", request("responses"))

    assert (b"response.failed" in got, b"yaml" in got) == (True, False)


async def test_broken_json_passes_and_is_counted(start, http, api):
    frames = events(api, Completion("One two.", [LS]))
    frames.insert(2, garbled(api))
    rig = await start(model=Raw(streaming(api, frames)))

    assert await fetch(http, rig, api, request(api)) == (200, b"".join(frames), False)
    assert rig.count("fail_opens", cause="reply") == 1


@pytest.mark.parametrize("others", [[], [WRITE]], ids=["alone", "with another"])
async def test_broken_json_that_could_be_part_of_a_refused_call_stays_behind(start, http, api, others):
    frames = events(api, Completion(calls=[CAT, *others]))
    frames.insert(len(before(frames, b"bash")) + 1, garbled(api))
    rig = await start(model=Raw(streaming(api, frames)))
    _, got, broke = await fetch(http, rig, api, request(api))

    assert garbled(api) not in got
    # It could as well be part of the other call, which therefore cannot pass for whole.
    assert (broke, ENDINGS[api] in got) == (bool(others), not others)


UNREADABLE = {
    "html": (b"<html>Sign in</html>", "text/html", b""),
    "broken json": (b'{"choices": [', "application/json", b""),
    "another schema": (b"[1, 2]", "application/json", b""),
    "compressed": (gzip.compress(b"data: {}\n\n"), "text/event-stream", b"content-encoding: gzip\r\n"),
}


@pytest.mark.parametrize("what", UNREADABLE)
async def test_an_answer_that_cannot_be_read_passes_and_is_counted(start, http, what):
    body, kind, headers = UNREADABLE[what]
    rig = await start(model=Raw(lambda peer: peer.answer(body, kind, headers=headers)))
    for api in PATHS:
        for stream in (True, False):
            assert await fetch(http, rig, api, request(api, stream=stream)) == (200, body, False)

    assert rig.count("fail_opens", cause="reply") == 8


def second_answers(api):
    text = before(events(api, Completion("One two three.")), b"three")
    return {
        "reset": _reset,
        "html": lambda peer: peer.answer(b"<html>", "text/html"),
        "whole": lambda peer: peer.answer(json.dumps(WIRES[api].whole(Completion(), "mock")).encode()),
        "error": streaming(api, [*text, ERRORS[api]], "stall"),
        "break": streaming(api, text, "close"),
        "no finish": streaming(api, text),
        "half a call": streaming(api, before(events(api, Completion(calls=[CAT])), b"db.yaml")),
    }


async def test_whatever_befalls_a_second_ask_the_refusal_stands(start, api):
    model = Raw()
    rig = await start(model=model, policy=RECOVER | {"recover": {"tries": 1}})
    for how, second in second_answers(api).items():
        model.scripts, model.received = [streaming(api, events(api, Completion("Look.", [CAT]))), second], []
        assert (await stuck(rig, api).ask()).refused, how

    assert rig.count("recoveries", outcome="recovered") == 0


@fragmenting
@pytest.mark.parametrize("then", ["end", "close"])
async def test_half_a_call_from_a_second_ask_ends_in_an_error(start, api, then):
    half = before(events(api, Completion(calls=[WRITE])), b"three")
    model = Raw(streaming(api, events(api, Completion(calls=[CAT]))), streaming(api, half, then))
    rig = await start(model=model, policy=RECOVER)

    with pytest.raises(API_ERRORS, match="loop_capped"):
        await stuck(rig, api).ask()


async def test_a_404_is_logged_once_with_the_path_that_was_asked(start, http, caplog):
    async with Raw(lambda peer: peer.answer(status=404)).serving() as url:
        rig = await start(upstream=f"{url}/v1/chat/completions")
        for _ in range(2):
            assert (await http.post(f"{rig.url}{PATHS['chat']}?key=SECRET", json=request("chat"))).status_code == 404

    assert caplog.text.count(f"404 for {url}/v1/chat/completions/v1/chat/completions. ") == 1


@pytest.mark.parametrize("method", ["GET", "DELETE", "PUT"])
async def test_a_request_that_gets_no_answer_is_not_sent_again(start, http, method):
    async def hang_up(peer):
        peer.writer.close()

    model = Raw(hang_up)
    rig = await start(model=model)

    assert (await http.request(method, f"{rig.url}/api/delete")).status_code == 502
    assert len(model.received) == 1
