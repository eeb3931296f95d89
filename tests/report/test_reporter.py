"""A disk's trouble stays its own."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from proxy.cli.demo.wire import Completion
from proxy.report import incidents, reporter


async def test_a_hung_disk_takes_no_thread_that_requests_need(start, monkeypatch):
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    back = threading.Event()
    monkeypatch.setattr(incidents, "append", lambda log, incident: back.wait())
    rig = await start()
    try:
        assert (await rig.agent().work()).refused
        assert await asyncio.wait_for(asyncio.to_thread(len, "read"), 10) == 4
    finally:
        back.set()


async def test_incidents_do_not_pile_up_behind_a_hung_disk(start, monkeypatch, caplog):
    back = threading.Event()
    monkeypatch.setattr(incidents, "append", lambda log, incident: back.wait())
    monkeypatch.setattr(reporter, "_MOST_OVERDUE", 2)
    rig = await start()
    try:
        for number in range(3):
            assert (await rig.agent(prompt=f"Task {number}.").work()).refused
    finally:
        back.set()
    assert rig.count("fail_opens", cause="disk") == 1
    assert "earlier writes have not finished" in caplog.text


async def test_the_terminal_shows_the_end_of_a_long_call(start, caplog):
    rig = await start(lambda asked: Completion(calls=[("bash", {"command": f"cd {'/folder' * 30} && make lint"})]))
    await rig.agent().work()
    assert '&& make lint"} (repeat;' in caplog.text
