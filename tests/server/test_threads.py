import asyncio
import threading

import pytest

from proxy.dialects.parsing import LARGE
from proxy.server import threads


async def test_a_cancelled_caller_goes_on_only_once_its_thread_has_ended():
    began, may_end = threading.Event(), threading.Event()
    running = asyncio.create_task(threads.run(lambda: (began.set(), may_end.wait(60)), LARGE + 1))
    await asyncio.to_thread(began.wait)
    running.cancel()
    done, _ = await asyncio.wait([running], timeout=0.05)
    may_end.set()

    assert not done
    with pytest.raises(asyncio.CancelledError):
        await running
