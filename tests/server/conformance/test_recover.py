"""`mode: recover` asks the model again, and splices the answer into the same reply."""

import pytest
from aiohttp import web

from proxy.breaker import nudges
from proxy.cli.demo.wire import Reply
from tests.support.agents import API_ERRORS
from tests.support.rig import CAT, LS

RECOVER = {"mode": "recover"}


def nudged(asked):
    return bool(asked.steps) and "[loopbreak]" in asked.steps[-1].result


def is_last(asked):
    return bool(asked.steps) and asked.steps[-1].result == nudges.SALVAGE


async def test_the_second_answer_is_spliced_in(start, api, stream):
    rig = await start(
        lambda asked: Reply("Elsewhere.", [LS]) if nudged(asked) else Reply("Again.", [CAT]), policy=RECOVER
    )
    agent = rig.agent(api, stream)
    await agent.work(limit=5)
    answer = await agent.ask()

    assert (answer.calls, answer.ending, answer.output_tokens) == ([LS], "calls", 10)
    assert answer.text.endswith("Elsewhere.")
    second = rig.model.asked[-1]
    assert second.body["tools"] == rig.model.asked[0].body["tools"]
    assert len(second.steps) == 1
    assert [incident["action"] for incident in rig.incidents] == ["recovered"]

    agent.give(["app.yaml"])
    await agent.ask()
    assert [step.result.split("\n")[0] for step in rig.model.asked[7].steps] == ["no such file", "app.yaml"]


async def test_the_second_try_hands_back_the_refused_call(start, api):
    rig = await start(
        lambda asked: Reply(calls=[LS if len(asked.steps) == 2 and nudged(asked) else CAT]), policy=RECOVER
    )
    agent = rig.agent(api)
    await agent.work(limit=6)

    assert agent.ran == [CAT] * 5 + [LS]
    assert rig.model.asked[-1].steps[-1].result.startswith("[loopbreak]")


async def test_when_tries_are_spent_the_findings_come_before_the_refusal(start, api, stream):
    rig = await start(lambda asked: Reply("No db.yaml.") if is_last(asked) else Reply(calls=[CAT]), policy=RECOVER)
    agent = rig.agent(api, stream)
    answer = await agent.work()

    marker, findings, _ = answer.text.split("\n\n")
    assert (answer.refused, findings, answer.output_tokens) == (True, "No db.yaml.", 10)
    assert marker.startswith("[loopbreak]")
    assert "unverified" in marker
    assert (len(agent.ran), len(rig.model.asked)) == (5, 9)
    assert [incident["action"] for incident in rig.incidents] == ["refused"]


async def test_no_call_gets_through_the_last_ask(start, api, stream):
    rig = await start(lambda asked: Reply(calls=[LS if is_last(asked) else CAT]), policy=RECOVER)
    agent = rig.agent(api, stream)

    assert (await agent.work()).refused
    assert agent.ran == [CAT] * 5


async def test_recoveries_in_one_conversation_are_bounded(start, api):
    def script(asked):
        if is_last(asked):
            return Reply("Nothing found.")
        fresh = ("bash", {"command": f"cat {'abcdefgh'[len(set(map(str, agent.ran)))]}.yaml"})
        return Reply(calls=[fresh if nudged(asked) or not agent.ran else agent.ran[-1]])

    rig = await start(script, policy=RECOVER | {"recover": {"per_conversation": 2}})
    agent = rig.agent(api)
    answer = await agent.work(lambda name, arguments: f"# {arguments['command']}\nhost: {arguments['command'][4] * 9}")

    assert (answer.refused, len(set(map(str, agent.ran)))) == (True, 3)
    assert [incident["action"] for incident in rig.incidents] == ["recovered", "recovered", "refused"]


async def test_a_runaway_reply_is_asked_again(start, api, stream):
    def script(asked):
        told = asked.conversation.events[-1].text == nudges.RUNAWAY
        return Reply("It is 5433.") if told else Reply(reasoning="Wait, let me think again. " * 3000)

    rig = await start(script, policy=RECOVER)
    answer = await rig.agent(api, stream).ask()

    assert (answer.text.endswith("It is 5433."), answer.ending) == (True, "stop")


async def test_if_the_second_ask_fails_the_refusal_stands(start, api, stream):
    async def overloaded(request):
        return web.json_response({"error": "busy"}, status=503)

    rig = await start(lambda asked: overloaded if nudged(asked) else Reply(calls=[CAT]), policy=RECOVER)

    assert (await rig.agent(api, stream).work()).refused


async def test_programs_get_the_error_once_tries_are_spent(start, api, stream):
    rig = await start(policy=RECOVER | {"on_stop": "error"})
    with pytest.raises(API_ERRORS, match="loop_capped") as raised:
        await rig.agent(api, stream).work()

    assert (raised.value.status_code, len(rig.model.asked)) == (400, 8)


async def test_an_answer_in_words_is_marked_and_is_no_refusal(start, api, stream):
    rig = await start(lambda asked: Reply("It worked.") if nudged(asked) else Reply(calls=[CAT]), policy=RECOVER)
    answer = await rig.agent(api, stream).work()

    words, mark = answer.text.split("\n\n")
    assert (words, answer.ending, answer.refused) == ("It worked.", "stop", False)
    assert "unverified" in mark
