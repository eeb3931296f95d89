"""Work on much data goes to a thread, which lets other clients' streams run in between."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
LARGE = 1 << 20  # bytes


async def run(work: Callable[[], T], size: int) -> T:
    return await asyncio.to_thread(work) if size > LARGE else work()
