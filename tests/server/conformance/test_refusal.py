"""A looping call becomes a refusal, in every API, streamed and not."""

import pytest

from proxy.cli.demo.wire import Completion
from tests.support.agents import API_ERRORS
from tests.support.rig import CAT, LS


async def test_the_sixth_identical_call_is_refused(start, api, stream):
    rig = await start(lambda asked: Completion("Let me look.", [CAT], reasoning="Hm."))
    agent = rig.agent(api, stream)
    answer = await agent.work(lambda *call: "<b>no</b> such `file`\n\nat all")

    assert agent.ran == [CAT] * 5
    assert answer.refused
    assert answer.text.startswith("Let me look.\n\n[loopbreak] Stopped (repeat):")
    for evidence in ("cat db.yaml", "5 times", "such 'file' at all", "`loopbreak allow`"):
        assert evidence in answer.text
    assert "<b>" not in answer.text
    assert (answer.reasoning, answer.output_tokens) == ("Hm.", 10)
    assert [(i["rule"], i["action"], i["api"]) for i in rig.incidents] == [("repeat", "refused", api)]


async def test_healthy_work_is_left_alone(start, api, stream):
    def script(asked):
        step = len(asked.steps)
        edit = ("edit", {"path": f"module{step}.py", "text": f"value = {step * 7}"})
        return (
            Completion("Done.")
            if step == 24
            else Completion(calls=[("bash", {"command": "pytest"}) if step % 2 else edit])
        )

    rig = await start(script)
    agent = rig.agent(api, stream)
    answer = await agent.work(lambda name, _: f"{24 - len(agent.ran)} failed" if name == "bash" else "saved")

    assert (answer.text, len(agent.ran), rig.incidents) == ("Done.", 24, [])


@pytest.mark.parametrize("order", [1, -1])
async def test_only_the_looping_one_of_parallel_calls_is_dropped(start, api, stream, order):
    other = ("read", {"path": "README"})
    rig = await start(lambda asked: Completion(calls=[CAT, other][::order] if len(asked.steps) == 5 else [CAT]))
    agent = rig.agent(api, stream)
    await agent.work(limit=5)
    answer = await agent.ask()

    assert (answer.calls, answer.ending) == ([other], "calls")
    assert answer.text.startswith("[loopbreak] Dropped `bash")
    assert [incident["action"] for incident in rig.incidents] == ["dropped"]


async def test_a_different_call_gets_its_run(start, api, stream):
    rig = await start(lambda asked: Completion(calls=[LS if len(asked.steps) == 5 else CAT]))
    agent = rig.agent(api, stream)
    await agent.work(limit=6)

    assert agent.ran == [CAT] * 5 + [LS]


@pytest.mark.parametrize("why", ["policy", "json"])
async def test_programs_get_an_http_error(start, api, stream, why):
    rig = await start(policy={"on_stop": "error" if why == "policy" else "text"})
    agent = rig.agent(api, stream)
    if why == "json":
        agent.want_json()
    with pytest.raises(API_ERRORS, match="loop_capped") as raised:
        await agent.work()

    assert (raised.value.status_code, len(agent.ran)) == (400, 5)
    assert [incident["action"] for incident in rig.incidents] == ["error"]


async def test_after_text_has_streamed_the_error_is_in_the_stream(start, api):
    rig = await start(lambda asked: Completion("Once more.", [CAT], pause=0.002), policy={"on_stop": "error"})
    agent = rig.agent(api)
    with pytest.raises(API_ERRORS, match="Stopped") as raised:
        await agent.work()

    assert "loop_capped" in f"{raised.value} {getattr(raised.value, 'body', '')}"
    assert getattr(raised.value, "status_code", None) != 400
    assert len(agent.ran) == 5


async def test_a_person_can_go_on_after_an_error(start, api):
    rig = await start(policy={"on_stop": "error"})
    agent = rig.agent(api)
    for ran, words in ((5, "I have created the file."), (6, "loopbreak allow")):
        with pytest.raises(API_ERRORS):
            await agent.work()
        assert len(agent.ran) == ran
        agent.say(words)

    assert await agent.work(limit=8) is None


async def test_observe_changes_nothing_and_logs_once(start, api, stream):
    rig = await start(policy={"mode": "observe"})
    agent = rig.agent(api, stream)

    assert await agent.work(limit=12) is None
    assert await agent.say("Go on.").work(limit=1) is None
    assert len(rig.model.asked[-1].steps) == 12
    assert [(incident["rule"], incident["action"]) for incident in rig.incidents] == [("repeat", "observed")]


async def test_a_retry_gets_the_same_answer_and_counts_once(start, api, stream):
    rig = await start()
    agent = rig.agent(api, stream)
    await agent.work(limit=5)
    history = list(agent.history)
    for _ in range(3):
        agent.history = list(history)
        assert (await agent.ask()).refused

    assert len(rig.incidents) == 1
