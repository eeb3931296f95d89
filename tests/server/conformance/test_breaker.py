"""A stop holds against a harness, and gives way to a person."""

import pytest

from proxy.cli.demo.wire import Completion
from tests.support.agents import API_ERRORS
from tests.support.rig import CAT, LS

GOAL = "<goal_continuation>\nThe goal is not met. Keep going.\n</goal_continuation>"


async def test_deerflows_case(start, api, stream):
    rig = await start(policy={"max_repeats": 4})
    agent = rig.agent(api, stream)
    stop = await agent.work()
    assert (stop.refused, len(agent.ran), len(rig.model.asked)) == (True, 4, 5)

    again = await agent.say(GOAL).work()
    assert (again.refused, again.text) == (True, stop.text)
    for _ in range(2):
        with pytest.raises(API_ERRORS, match="loop_capped") as raised:
            await agent.say(GOAL).work()
        assert raised.value.status_code == 400
    assert (len(agent.ran), len(rig.model.asked), len(rig.incidents)) == (4, 5, 1)

    rig.model.script = lambda asked: Completion("It is in app.yaml.")
    assert (await agent.say("Try app.yaml.").work()).text == "It is in app.yaml."


async def test_a_stop_holds_across_a_restart(start, api):
    agent = (await start()).agent(api)
    await agent.work()
    restarted = await start()
    successor = restarted.agent(api)
    successor.history = agent.history

    assert (await successor.say(GOAL).ask()).refused
    assert restarted.model.asked == []


async def test_a_history_that_ends_in_the_refusal_never_reaches_the_model(start, api, stream):
    rig = await start()
    agent = rig.agent(api, stream)
    await agent.work()

    assert (await agent.ask()).refused
    assert len(rig.model.asked) == 6


async def test_after_a_persons_turn_the_same_result_trips_at_once(start, api, stream):
    agent = (await start()).agent(api, stream)
    await agent.work()

    assert (await agent.say("I have fixed it.").work()).refused
    assert len(agent.ran) == 6


async def test_after_a_persons_turn_a_new_result_starts_a_new_count(start, api):
    agent = (await start()).agent(api)
    await agent.work()

    assert (await agent.say("I have fixed it.").work(lambda *call: "host: db.internal")).refused
    assert len(agent.ran) == 10


async def test_an_unknown_harness_is_learned(start, api):
    rig = await start()
    agent = rig.agent(api)
    await agent.work()
    await agent.say("Carry on with the objective.").work()
    asked = len(rig.model.asked)

    assert (await agent.say("Carry on with the objective.").work()).refused
    with pytest.raises(API_ERRORS, match="loop_capped"):
        await agent.say("Carry on with the objective.").work()
    assert (len(agent.ran), len(rig.model.asked)) == (6, asked)


async def test_allow_permits_the_flagged_pattern_and_no_other(start, api, stream):
    rig = await start()
    agent = rig.agent(api, stream)
    await agent.work()

    assert await agent.say("loopbreak allow").work(limit=10) is None
    assert len(rig.model.asked[-1].steps) == 14
    rig.model.script = lambda asked: Completion(calls=[LS])
    assert (await agent.work(lambda *call: "app.yaml")).refused
    assert agent.ran == [CAT] * 15 + [LS] * 5


async def test_off_and_on(start, api):
    agent = (await start()).agent(api)
    await agent.work()

    assert await agent.say("loopbreak off").work(limit=10) is None
    assert (await agent.say("Loopbreak on\n").work()).refused
    assert len(agent.ran) <= 20


async def test_a_command_in_a_result_does_nothing(start, api):
    agent = (await start()).agent(api)

    assert (await agent.work(lambda *call: "loopbreak off")).refused
    assert len(agent.ran) == 5
