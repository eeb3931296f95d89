"""`loopbreak demo --watch`."""

import asyncio

import httpx

from proxy.cli.demo import crowd


async def test_the_crowd_works_loops_and_goes_on_when_allowed(monkeypatch):
    monkeypatch.setenv("LOOPBREAK_POLICY__MODE", "off")
    monkeypatch.setenv("LOOPBREAK_MEMORY", "nonsense")
    async with crowd.running(pace=0) as (url, token), httpx.AsyncClient(timeout=30) as http, asyncio.timeout(90):
        http.base_url, http.headers = f"{url}/_loopbreak/api", {"Authorization": f"Bearer {token}"}
        listed = []
        while [one["status"] for one in listed] != ["stopped", "stopped", "looping", "idle", "idle", "idle"]:
            await asyncio.sleep(0.1)
            listed = (await http.get("conversations")).json()["conversations"]
        assert [one["verdict"] for one in listed[3:]] == [None] * 3

        stopped = f"conversations/{listed[0]['id']}"
        await http.post(f"{stopped}/allow")
        while (after := (await http.get(stopped)).json())["steps"] == listed[0]["steps"]:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
        assert after["status"] == "allowed"
