"""Runs inside the proxy's container. `loop` runs a looping agent, and `kept` looks for its incident."""

import asyncio
import os
import sys

import httpx

from proxy.cli.demo import agent

URL = "http://127.0.0.1:8484"


async def loop():
    messages = [{"role": "user", "content": "Find the database settings."}]
    async with agent.client_for(URL) as client:
        answer = await agent.work(client, "mock", messages, lambda command: "no such file", 20)
    assert answer and answer.startswith("[loopbreak] Stopped (repeat)"), answer
    assert sum(message["role"] == "tool" for message in messages) == 5
    print(answer)


def kept():
    signed = {"Authorization": f"Bearer {os.environ['LOOPBREAK_ADMIN_TOKEN']}"}
    incidents = httpx.get(f"{URL}/_loopbreak/api/incidents", headers=signed).json()["incidents"]
    assert [incident["rule"] for incident in incidents] == ["repeat"], incidents
    print("The incident was kept.")


asyncio.run(loop()) if sys.argv[1] == "loop" else kept()
