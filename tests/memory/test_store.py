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
