"""The counters, as Prometheus reads them."""

from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from proxy.cli.demo.wire import Completion
from tests.support.rig import CAT, LS


async def scrape(rig, http):
    families = text_string_to_metric_families((await http.get(f"{rig.url}/_loopbreak/metrics")).text)
    samples = (sample for family in families for sample in family.samples)
    return {(sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value for sample in samples}


async def test_what_happens_is_counted(start, http):
    async def overloaded(request):
        return web.Response(status=503)

    rig = await start(models={"mended": {"mode": "recover"}})
    await rig.agent().work()
    rig.model.script = lambda asked: Completion(calls=[LS if b"[loopbreak]" in asked.raw else CAT])
    await rig.agent("messages", model="mended").work(limit=6)
    rig.model.script = lambda asked: overloaded
    await http.post(f"{rig.url}/api/chat", content=b"{broken")

    samples = await scrape(rig, http)
    assert all(name.startswith("loopbreak_") for name, *_ in samples)
    assert samples["loopbreak_held_seconds_count",] >= 1
    expected = {
        ("loopbreak_requests_total", "chat"): 6,
        ("loopbreak_stops_total", "refused", "mock", "repeat"): 1,
        ("loopbreak_stops_total", "recovered", "mended", "repeat"): 1,
        ("loopbreak_recoveries_total", "recovered"): 1,
        ("loopbreak_fail_opens_total", "history"): 1,
        ("loopbreak_upstream_errors_total", "status"): 1,
    }
    assert {key: samples.get(key) for key in expected} == expected


async def test_the_first_event_is_a_rise_from_zero(start, http, api):
    rig = await start(policy={"mode": "recover"})
    before = await scrape(rig, http)
    await rig.agent(api).work()
    after = await scrape(rig, http)

    assert {name for name, *_ in set(after) - set(before)} == {"loopbreak_stops_total", "loopbreak_stops_created"}
    assert (before["loopbreak_incidents_total", "refused"], after["loopbreak_incidents_total", "refused"]) == (0, 1)


async def test_a_client_cannot_make_labels_grow(start, http):
    rig = await start()
    agent = rig.agent()
    await agent.work()

    async def series_after(numbers):
        for number in numbers:
            body = {"model": f"model-{number}", "messages": agent.history[:-1]}
            await http.post(f"{rig.url}/v1/chat/completions", json=body, headers={"x-session-id": str(number)})
            await http.get(f"{rig.url}/path-{number}")
        return await scrape(rig, http)

    before, after = await series_after(range(52)), await series_after(range(52, 57))
    assert set(before) == set(after)
    assert after["loopbreak_stops_total", "refused", "other", "repeat"] == 8
