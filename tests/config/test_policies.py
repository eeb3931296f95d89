"""Which policy and which upstream a request gets, and what the terminal and the log say of it."""

import logging

import pytest

from proxy import __version__
from proxy.config.policy import Policy
from tests.support.rig import Recording, looping


async def test_each_model_has_its_policy(start, caplog):
    caplog.set_level(logging.INFO, "loopbreak")
    rig = await start(models={"*QWEN*": {"max_repeats": 2}, "free": {"mode": "off"}})
    agents = [rig.agent(model=model) for model in ("qwen3", "free", "other", "other")]
    for agent in agents:
        await agent.work(limit=8)

    assert [len(agent.ran) for agent in agents] == [2, 8, 5, 5]
    assert [line.split(", ", 1)[1] for line in caplog.messages if " API: " in line] == [
        'model qwen3, chat API: guarded, mode refuse (models "*QWEN*")',
        'model free, chat API: passed unguarded, as mode is off (models "free")',
        "model other, chat API: guarded, mode refuse (policy)",
    ]
    assert sum(line.startswith("refused bash") for line in caplog.messages) == 3


async def test_a_profile_has_its_own_upstream_and_policy(start, api):
    night = Recording(looping)
    async with night.serving() as url:
        rig = await start(profiles={"night": {"upstream": f"{url}/v1", "policy": {"max_repeats": 2}}})
        await rig.agent(api, path="/_profile/night").work()

    assert (len(night.asked), len(rig.model.asked)) == (3, 0)


async def test_an_unknown_profile_lists_the_known_ones(start, http):
    rig = await start(profiles={"desk": {}, "night": {}})
    response = await http.get(f"{rig.url}/_profile/nigth/v1/models")

    assert response.status_code == 404
    assert "desk, night" in response.json()["error"]["message"]


async def test_an_incidents_line(start, caplog):
    rig = await start()
    headers = {"x-session-id": "child", "x-parent-session-id": "parent"}
    await rig.agent(model="m\x1b[2J", key="sk-secret", headers=headers).work(lambda *call: "gone " * 5000)
    (incident,) = rig.incidents

    expected = {"format": 1, "version": __version__, "session": "child", "parent_session": "parent", "rule": "repeat"}
    assert incident.items() >= expected.items()
    assert incident.keys() >= {"time", "conversation", "model", "action", "reason"}
    assert [call["arguments"] for call in incident["calls"]] == ['{"command": "cat db.yaml"}'] * 5
    assert len(rig.log.read_text()) < 3000
    assert "sk-secret" not in rig.log.read_text() + caplog.text
    assert not any("\x1b" in line for line in caplog.messages)


@pytest.mark.parametrize("key", ["sk-one\nsk-two", "sk-\u2026"])
def test_a_key_that_no_header_could_hold_is_refused(key):
    with pytest.raises(ValueError, match="one line of ASCII"):
        Policy(recover={"fallback": {"model": "big", "api_key": key}})
