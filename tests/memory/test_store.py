import tracemalloc

from proxy.conversation.text import digest
from proxy.memory import store as module
from proxy.memory.store import Store


async def test_the_least_recently_used_is_forgotten_first():
    store = Store(most_bytes=25_000, most_seconds=60)
    store.put("a", b"1" * 10_000)
    store.put("b", b"2" * 10_000)
    await store.get("a")
    store.put("c", b"3" * 10_000)

    assert [value is not None for value in await store.get("a", "b", "c")] == [True, False, True]


async def test_entries_expire(monkeypatch):
    store = Store(most_bytes=25_000, most_seconds=60)
    store.put("a", b"1")
    later = module.time.monotonic() + 61
    with monkeypatch.context() as patch:
        patch.setattr(module.time, "monotonic", lambda: later)
        assert await store.get("a") == [None]


def test_a_store_full_of_small_entries_takes_no_more_than_its_limit():
    tracemalloc.start()
    store = Store(most_bytes=1_000_000, most_seconds=60)
    for number in range(10_000):
        store.put(f"call:{digest(str(number))}", digest("card").encode())
    taken = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()

    assert 500_000 < taken <= 1_000_000
