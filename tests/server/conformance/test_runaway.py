"""Loops inside one reply are cut, and the upstream is cancelled."""

import pytest

from proxy.cli.demo.wire import Completion
from tests.support.agents import API_ERRORS
from tests.support.rig import CAT, LS, until

ENDLESS = "Wait, I should check the file again. " * 20_000
# At this pace the endless reply would outlast the test.
PACE = 0.0005


@pytest.mark.parametrize("field", ["text", "reasoning"])
async def test_repeating_prose_is_cut(start, api, stream, field):
    rig = await start(lambda asked: Completion(**{field: ENDLESS}, pause=PACE))
    answer = await rig.agent(api, stream).ask()

    assert answer.refused
    assert "Stopped (runaway)" in answer.text
    assert len(answer.text + answer.reasoning) < 8000
    await until(lambda: not rig.model.busy)


async def test_of_many_copies_one_is_delivered(start, api, stream):
    rig = await start(lambda asked: Completion(calls=[CAT] * 2000, pause=PACE * 10))
    answer = await rig.agent(api, stream).ask()

    assert (answer.calls, answer.ending) == ([CAT], "calls")
    assert [(incident["rule"], incident["action"]) for incident in rig.incidents] == [("copies", "dropped")]
    await until(lambda: not rig.model.busy)


async def test_a_cycle_of_copies_is_delivered_once(start, api, stream):
    rig = await start(lambda asked: Completion(calls=[CAT, LS] * 50))

    assert (await rig.agent(api, stream).ask()).calls == [CAT, LS]


async def test_a_handful_of_copies_pass(start, api, stream):
    rig = await start(lambda asked: Completion(calls=[CAT] * 4 + [LS]))
    answer = await rig.agent(api, stream).ask()

    assert (answer.calls, answer.text) == ([CAT] * 4 + [LS], "")


async def test_degenerate_arguments_never_make_a_call(start, api, stream):
    rig = await start(lambda asked: Completion(calls=[("write", {"text": ENDLESS[:200_000]})], pause=PACE))
    agent = rig.agent(api, stream)
    if stream and api != "ollama":  # whose calls arrive whole
        with pytest.raises(API_ERRORS, match=r"Stopped \(runaway\)"):
            await agent.ask()
    else:
        assert (await agent.ask()).refused
    await until(lambda: not rig.model.busy)
