import asyncio
import tracemalloc

from proxy.conversation.text import digest
from proxy.memory.kept import Kept
from proxy.memory.store import Store


def new_store(most_bytes, most_seconds=60):
    return Store(most_bytes, most_seconds, Kept(None, 60), lambda: None)


async def test_the_least_recently_used_is_forgotten_first():
    store = new_store(25_000)
    store.put("a", b"1" * 10_000)
    store.put("b", b"2" * 10_000)
    await store.get("a")
    store.put("c", b"3" * 10_000)

    assert [value is not None for value in await store.get("a", "b", "c")] == [True, False, True]


async def test_entries_expire_but_a_kept_one_stays():
    store = new_store(25_000, 0.01)
    store.put("a", b"1")
    store.put("kept:a", b"2" * 30_000)
    await asyncio.sleep(0.02)

    assert await store.get("a", "kept:a") == [None, b"2" * 30_000]


async def test_a_store_full_of_small_entries_takes_no_more_than_its_limit():
    tracemalloc.start()
    store = new_store(1_000_000)
    for number in range(10_000):
        store.put(f"call:{digest(str(number))}", digest("card").encode())
    taken = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()

    assert 500_000 < taken <= 1_000_000
