"""Each incident is posted, and a receiver's trouble stays its own."""

from proxy.cli.demo.model import Model
from proxy.config.settings import Settings
from proxy.report import webhook
from proxy.report.webhook import MOST_QUEUED
from proxy.server.embedded import serving
from tests.report.receiver import Receiver
from tests.support.agents import Chat
from tests.support.rig import looping, until


async def test_an_incident_is_posted_again_until_it_is_taken(start):
    receiver = Receiver(503)
    async with receiver.serving() as url:
        rig = await start(webhook=f"{url}/hook?key=hush")
        await rig.agent().work()
        await until(lambda: rig.count("webhooks", outcome="delivered"))

    first, second = receiver.posts
    assert first == second
    assert first[1]
    assert (first[0], [first[2]]) == ("/hook?key=hush", rig.incidents)


async def test_a_refusal_is_final_and_is_logged_without_the_url(start, caplog):
    receiver = Receiver(404)
    async with receiver.serving() as url:
        rig = await start(webhook=f"{url}/hush")
        await rig.agent().work()
        await until(lambda: rig.count("webhooks", outcome="failed"))

    assert (len(receiver.posts), "HTTP 404" in caplog.text, "hush" in caplog.text) == (1, True, False)


async def test_a_hung_receiver_holds_no_reply_up_and_costs_the_oldest_incidents(start, http, monkeypatch):
    monkeypatch.setattr(webhook, "_TRY_SECONDS", 120)  # a busy machine must not bring on a second try
    receiver = Receiver()
    receiver.ready.clear()
    async with receiver.serving() as url:
        rig = await start(webhook=url)
        agent = rig.agent()
        assert (await agent.work()).refused
        await until(lambda: receiver.posts)
        for number in range(MOST_QUEUED + 2):
            body = {"model": "mock", "messages": agent.history[:-1]}
            await http.post(f"{rig.url}/v1/chat/completions", json=body, headers={"x-session-id": str(number)})
        receiver.ready.set()
        await until(lambda: rig.count("webhooks", outcome="delivered") == MOST_QUEUED + 1, 60)

    assert rig.count("webhooks", outcome="dropped") == 2
    assert receiver.bodies == rig.incidents[:1] + rig.incidents[3:]


async def test_a_shutdown_waits_for_the_last_incident():
    receiver = Receiver(503)
    async with (
        receiver.serving() as hook,
        Model(looping).serving() as model,
        serving(Settings(upstream=model, port=0, webhook=hook)) as (url, _),
    ):
        agent = Chat(url).say("Find the settings.")
        await agent.work()
        await agent.close()

    assert len(receiver.posts) == 2
