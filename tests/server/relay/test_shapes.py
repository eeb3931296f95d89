"""Calls are found in every shape that servers stream them in."""

import json

import pytest

from proxy.cli.demo.wire import WIRES, Completion
from tests.support import shapes
from tests.support.raw import Raw
from tests.support.rig import CAT, LS
from tests.support.shapes import SHAPES, chunk
from tests.support.streams import PROMPT, events, fetch, history, request, streaming, stuck

READ = ("read", {"path": "README"})
# The SDK cannot put these together from the server either: the first any call, the second several.
BEYOND_THE_SDK = ("object arguments", "custom", "older llama.cpp")
ONE_CALL_ONLY = ("no index", "no index or id", "finish with each call")


def parsed(stream):
    return [json.loads(line[5:]) for line in stream.splitlines() if line.startswith(b"data:") and b"[DONE]" not in line]


def without_our_words(stream):
    """Our own note names the call, in one string."""
    return b"\n".join(line.partition(b"[loopbreak]")[0] for line in stream.splitlines())


@pytest.mark.parametrize(("api", "name"), SHAPES, ids=map(" ".join, SHAPES))
async def test_each_shape_passes_or_is_refused_or_loses_one_call(start, http, api, name):
    shape = SHAPES[api, name]
    healthy = shape([LS, READ])
    replies = [healthy, shape([CAT]), shape([CAT, READ]), shape([CAT]), shape([CAT, READ]), shape([LS, CAT, READ])]
    rig = await start(model=Raw(*(streaming(api, frames) for frames in replies)))

    assert await fetch(http, rig, api, request(api)) == (200, b"".join(healthy), False)
    for note in (b"Stopped", b"Dropped"):
        _, got, broke = await fetch(http, rig, api, request(api))
        assert (broke, b"[loopbreak] " + note in got, b"READ" in got) == (False, True, note == b"Dropped")
        assert not any(part in without_our_words(got) for part in (b"bash", b"comm", b"yaml"))
    if name != "older llama.cpp":
        assert (await stuck(rig, api).ask()).refused
    if name not in BEYOND_THE_SDK:
        assert (await stuck(rig, api).ask()).calls == [READ]
    if name not in BEYOND_THE_SDK + ONE_CALL_ONLY:
        assert (await stuck(rig, api).ask()).calls == [LS, READ]
    assert rig.count("fail_opens", cause="reply") == rig.count("fail_opens", cause="rule") == 0


async def test_a_legacy_function_call_is_refused(start):
    rig = await start(model=Raw(streaming("chat", shapes.legacy([CAT]))))

    assert (await stuck(rig, "chat").ask()).refused


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_a_call_that_streams_no_arguments_is_the_one_that_the_history_has_with_empty_ones(start, api):
    frames = events(api, Completion(calls=[("list_files", "{}")]))
    frames = [frame.replace(b'"{}"', b'""') for frame in frames]
    rig = await start(model=Raw(streaming(api, frames)))
    agent = stuck(rig, api)
    agent.history = history(api, call=("list_files", {}))

    assert (await agent.ask()).refused


async def test_an_edited_line_of_ollamas_stays_one_line_for_its_client(start):
    frames = events("ollama", Completion(calls=[CAT, ("write", {"text": "a~b"})]))
    rig = await start(model=Raw(streaming("ollama", [frame.replace(b"~", b"\\u2028") for frame in frames])))

    assert (await stuck(rig, "ollama").ask()).calls == [("write", {"text": "a\u2028b"})]


async def test_a_shell_call_is_judged_by_its_finished_item(start, http):
    def item(id, command, status="completed"):
        return {"type": "local_shell_call", "id": id, "call_id": id, "status": status, "action": {"command": command}}

    def event(kind, **fields):
        return b"data: %s\n\n" % json.dumps({"type": f"response.{kind}", **fields}).encode()

    command, items = ["cat", "db.yaml"], [PROMPT]
    for id in "abcde":
        items += [item(id, command), {"type": "local_shell_call_output", "call_id": id, "output": "no such file"}]
    frames = [
        event("created", response={"id": "r"}),
        event("output_item.added", output_index=0, item=item("f", [], "in_progress")),
        event("output_item.done", output_index=0, item=item("f", command)),
        event("completed", response={"id": "r", "output": [item("f", command)]}),
    ]
    rig = await start(model=Raw(streaming("responses", frames)))
    _, got, _ = await fetch(http, rig, "responses", request("responses", input=items))

    assert (b"[loopbreak] Stopped" in got, b"local_shell_call" in got) == (True, False)


@pytest.mark.parametrize("looping", [0, 1])
async def test_each_of_several_choices_is_judged_alone(start, stream, looping):
    calls = [LS, CAT] if looping else [CAT, LS]
    deltas = [
        {"index": 0, "id": "a", "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
        for n, a in calls
    ]
    frames = [chunk(choice=n, role="assistant") for n in (0, 1)]
    frames += [chunk("tool_calls", choice=n, tool_calls=[deltas[n]]) for n in (1, 0)]
    whole = WIRES["chat"].whole(Completion(), "mock")
    whole["choices"] = [
        WIRES["chat"].whole(Completion(calls=[c]), "")["choices"][0] | {"index": n} for n, c in enumerate(calls)
    ]
    script = streaming("chat", frames + shapes.TAIL) if stream else lambda peer: peer.answer(json.dumps(whole).encode())
    rig = await start(model=Raw(script))
    chat, asked = rig.agent().client.chat.completions, {"model": "mock", "messages": history("chat"), "n": 2}
    if stream:
        async with chat.stream(**asked) as arriving:
            choices = (await arriving.get_final_completion()).choices
    else:
        choices = (await chat.create(**asked)).choices

    refused, kept = choices[looping], choices[1 - looping]
    assert (refused.finish_reason, refused.message.tool_calls or None) == ("stop", None)
    assert refused.message.content.startswith("[loopbreak] Stopped (")
    assert (kept.finish_reason, kept.message.content or None) == ("tool_calls", None)
    assert [json.loads(call.function.arguments) for call in kept.message.tool_calls] == [LS[1]]


async def test_a_refusal_keeps_the_id_the_usage_and_the_timings(start, http):
    rig = await start(model=Raw(streaming("chat", shapes.llama_cpp([CAT]))))
    _, got, _ = await fetch(http, rig, "chat", request("chat"))
    *_, finish, tail = chunks = parsed(got)

    assert {chunk["id"] for chunk in chunks} == {"chatcmpl-1"}
    assert finish["choices"][0]["finish_reason"] == "stop"
    assert (tail["choices"], tail["usage"], tail["timings"]) == ([], shapes.USAGE, {"predicted_n": 4})
    assert got.endswith(shapes.DONE)


async def test_a_client_that_asked_for_no_usage_gets_no_chunk_without_choices(start, http):
    frames = [*shapes.llama_cpp([CAT])[:-3], chunk("tool_calls", beside={"usage": shapes.USAGE}), shapes.DONE]
    rig = await start(model=Raw(streaming("chat", frames)))
    last = parsed((await fetch(http, rig, "chat", request("chat")))[1])[-1]

    assert (last["choices"][0]["finish_reason"], last["usage"]) == ("stop", shapes.USAGE)


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_the_answer_is_read_as_what_it_is_and_not_as_what_was_asked_for(start, http, api, stream):
    whole = json.dumps(WIRES[api].whole(Completion(calls=[CAT]), "mock")).encode()
    script = (lambda peer: peer.answer(whole)) if stream else streaming(api, events(api, Completion(calls=[CAT])))
    rig = await start(model=Raw(script))
    _, got, _ = await fetch(http, rig, api, request(api, stream=stream))

    assert (b"[loopbreak] Stopped" in got, got.startswith(b"{")) == (True, stream)


async def test_a_streamed_chain_is_refused_and_not_asked_again(start):
    rig = await start(policy={"mode": "recover"})
    agent = rig.agent("responses")
    for _ in range(12):
        if not (answer := await agent.ask()).calls:
            break
        agent.history, agent.extra = [], {"previous_response_id": agent.response_id}
        agent.give(["no such file"])

    assert (answer.refused, len(rig.model.asked)) == (True, 6)
