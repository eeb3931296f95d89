"""`released.json` holds what version 0.1.0 left in Redis for five agents, their histories, and what its API showed."""

import json
import time
from pathlib import Path

import pytest
from redis.asyncio import Redis

LEFT = json.loads(Path(__file__).with_name("released.json").read_text())
SUMMARY = "Another language model started to solve this problem and wrote: the settings have not been found yet."
GOAL = "<goal_continuation>\nKeep going.\n</goal_continuation>"


@pytest.fixture
async def rig(redis, watched):
    async with Redis.from_url(redis.url) as client:
        await client.mset(LEFT["strings"])
        for key, members in LEFT["sorted"].items():
            await client.zadd(key, {member: time.time() * 1e6 + at for at, member in enumerate(members)})
        for key, fields in LEFT["hashes"].items():
            await client.hset(key, mapping=fields)
    return await watched(memory=redis.url)


def resumed(rig, name, api="chat"):
    agent = rig.agent(api, stream=False, headers={"x-session-id": name})
    agent.history, agent.extra = list(LEFT["agents"][name]["history"]), LEFT["agents"][name]["extra"]
    return agent


async def test_its_conversations_and_incidents_are_shown(rig):
    for name, shown in LEFT["shown"].items():
        detail = (await rig.api.get(f"conversations/{name}")).json()
        detail |= {"lines": [line["kind"] for line in detail["lines"]], "incidents": len(detail["incidents"])}
        assert {key: detail[key] for key in shown} == shown


async def test_its_orders_hold(rig):
    stopped = resumed(rig, "stopped")
    assert "Stopped (operator)" in (await stopped.ask()).text
    assert (await stopped.say("Go on.").ask()).calls
    assert await resumed(rig, "allowed").say(GOAL).work(limit=8) is None
    assert {one["id"] for one in await rig.listed()} == {shown["id"] for shown in LEFT["shown"].values()}


async def test_what_a_compaction_erased_still_counts(rig):
    agent = resumed(rig, "compacted")

    assert (await agent.work()).refused
    assert len(agent.ran) == 2


async def test_a_refusal_stands_over_a_later_compaction(rig):
    agent = resumed(rig, "refused")
    del agent.history[1:]

    assert (await agent.say(SUMMARY).ask()).refused
    assert rig.model.asked == []


async def test_a_chain_of_responses_goes_on(rig):
    agent = resumed(rig, "chained", "responses")
    for _ in range(2):
        assert (await agent.ask()).calls
        agent.history, agent.extra = [], {"previous_response_id": agent.response_id}
        agent.give(["no such file"])

    assert (await agent.ask()).refused
