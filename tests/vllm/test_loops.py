"""Loops are stopped and recovered, and vLLM takes every request that the proxy rewrites."""

import openai
import pytest

from tests.support.agents import API_ERRORS
from tests.vllm.server import Output

CAT = ("bash", {"command": "cat db.yaml"})
LS = ("bash", {"command": "ls"})


@pytest.fixture
def looped(vllm):
    return "</think>" + vllm.call("cat db.yaml")


async def test_a_loop_is_refused_and_vllm_takes_the_healed_history(guarded, vllm, looped, stream):
    vllm.says(looped)
    _, agent = await guarded(stream)
    assert (await agent.work()).refused
    assert agent.ran == [CAT] * 5
    await vllm.ended(6)

    vllm.says("</think>" + vllm.call("ls"))
    assert (await agent.say("List the folder.").ask()).calls == [LS]
    assert 0 < (await vllm.ended())[-1]["prompt"].count("<tool_response>") < 5


async def test_a_second_ask_leads_out_of_the_loop(guarded, vllm, looped, stream):
    vllm.says(*[looped] * 6, "</think>" + vllm.call("ls"))
    rig, agent = await guarded(stream, policy={"mode": "recover"})
    await agent.work(limit=6)

    assert agent.ran == [CAT] * 5 + [LS]
    assert [incident["action"] for incident in rig.incidents] == ["recovered"]


async def test_a_call_repeated_in_every_ask_does_not_reach_the_client_as_text(guarded, vllm, looped, stream):
    vllm.says(looped)
    rig, agent = await guarded(stream, policy={"mode": "recover"})
    answer = await agent.work()

    assert (answer.refused, agent.ran) == (True, [CAT] * 5)
    assert "tool_call" not in answer.text and "findings" not in answer.text
    assert len(await vllm.ended(8)) >= 8
    assert rig.count("upstream_errors", kind="status") == 0


@pytest.mark.parametrize("mode", ["refuse", "recover"])
async def test_a_request_that_requires_a_call_gets_the_error(guarded, vllm, looped, api, stream, mode):
    vllm.says(looped)
    _, agent = await guarded(stream, policy={"mode": mode})
    await agent.work(limit=5)
    named = {"chat": {"function": {"name": "bash"}}, "responses": {"name": "bash"}, "messages": {"name": "bash"}}[api]
    agent.extra["extra_body"]["tool_choice"] = {"type": "tool" if api == "messages" else "function", **named}
    with pytest.raises(API_ERRORS, match="Stopped"):
        await agent.ask()


async def test_of_three_calls_only_the_looping_one_is_dropped(guarded, vllm, looped, stream):
    vllm.says(*[looped] * 5, "</think>" + "".join(map(vllm.call, ["cat db.yaml", "ls", "pwd"])))
    _, agent = await guarded(stream)
    await agent.work(limit=5)

    assert (await agent.ask()).calls == [LS, ("bash", {"command": "pwd"})]


async def test_heartbeats_in_a_held_call_leave_it_whole(guarded, vllm, looped):
    command = "find . -name settings.yaml -newer db.yaml"
    vllm.says(*[looped] * 5, Output("</think>" + vllm.call(command), pause=0.03))
    _, agent = await guarded(heartbeat_seconds=0.05)
    await agent.work(limit=5)

    assert (await agent.ask()).calls == [("bash", {"command": command})]


async def test_on_stop_error(guarded, vllm, looped, stream):
    vllm.says(looped)
    _, agent = await guarded(stream, policy={"on_stop": "error"})
    with pytest.raises(API_ERRORS, match="Stopped"):
        await agent.work()

    assert agent.ran == [CAT] * 5


async def test_an_engine_that_fails_amid_a_held_call_is_an_error(guarded, vllm, looped, stream):
    vllm.says(*[looped] * 5, Output("</think>" + vllm.opening("command"), fails=True))
    rig, agent = await guarded(stream)
    await agent.work(limit=5)
    with pytest.raises(API_ERRORS):
        await agent.ask()

    assert rig.incidents == []


@pytest.mark.parametrize("api", ["responses"])
async def test_a_chain_of_stored_responses_is_stopped(guarded, vllm, looped, stream):
    vllm.says(looped)
    _, agent = await guarded(stream)
    for _ in range(5):
        assert (await agent.ask()).calls == [CAT]
        agent.history, agent.extra["previous_response_id"] = [], agent.response_id
        agent.give(["no such file"])

    assert (await agent.ask()).refused


@pytest.mark.parametrize("api", ["responses"])
async def test_a_reply_that_the_proxy_writes_alone_passes_strict_validation(guarded, vllm, looped):
    vllm.says(looped)
    rig, agent = await guarded()
    await agent.work()
    async with openai.AsyncOpenAI(base_url=f"{rig.url}/v1", api_key="key", _strict_response_validation=True) as strict:
        response = await strict.responses.create(model="mock", input=agent.history, **agent.extra)

    assert "[loopbreak] Stopped" in response.output_text
    assert len(await vllm.ended(6)) == 6
