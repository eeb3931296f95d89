"""Work on much data goes to a thread, which lets other clients' streams run in between."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from proxy.dialects.parsing import LARGE

T = TypeVar("T")


async def run(work: Callable[[], T], size: int) -> T:
    if size <= LARGE:
        return work()
    working = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(working)
    except asyncio.CancelledError:  # a thread cannot be cancelled, and the caller may go on to use what it changes
        await asyncio.wait([working])
        raise
