"""Saves and finds links and overviews. A key leads to a list of links, as several agents may have one history.

The latest link of a conversation with an order is pinned: it has a second copy that is never evicted.
"""

from dataclasses import replace

from proxy.breaker.breaker import Orders
from proxy.memory import records, released
from proxy.memory.records import Judgement, Link, Overview
from proxy.memory.store import CLAIM, KEPT, Store


async def listed(store: Store, keys: list[str]) -> dict[str, list[str]]:
    """What each key leads to, the latest first."""
    values = await store.get(*keys, *(KEPT + key for key in keys)) if keys else []
    lists = zip(keys, values, values[len(keys) :], strict=False)
    return {key: _words(own, kept) for key, own, kept in lists}


def _words(own: bytes | None, kept: bytes | None) -> list[str]:
    words = own.decode().split() if own else []
    return list(dict.fromkeys(words + kept.decode().split())) if kept else words


async def links(store: Store, ids: list[str]) -> list[Link]:
    """Leaves out those that are forgotten."""
    found = []
    for id, raw in zip(ids, await store.get(*map(records.link_key, ids)) if ids else (), strict=True):
        if raw:
            found.append(records.loads(Link, raw))
        elif (pinned := await _pinned(store, records.conversation_of(id))) and pinned.link.id == id:
            found.append(pinned.link)
    return found


async def read(
    store: Store, conversations: list[str], *, peek: bool = False
) -> list[tuple[Overview | None, Orders, Judgement]]:
    keys = [key for id in conversations for key in _keys(id)]
    values = iter(await (store.peek if peek else store.get)(*keys))
    found = []
    for own, pinned, card, orders, old_orders, judgement in zip(*[values] * 6, strict=True):
        raw, orders = own or pinned, orders or old_orders
        found.append(
            (
                records.loads(Overview, raw) if raw else released.overview(card) if card else None,
                records.loads(Orders, orders) if orders else Orders(),
                records.loads(Judgement, judgement) if judgement else Judgement(),
            )
        )
    return found


def _keys(conversation: str) -> tuple[str, ...]:
    own, orders = records.overview_key(conversation), records.orders_key(conversation)
    old_card, old_orders = released.card_key(conversation), released.orders_key(conversation)
    return own, KEPT + own, old_card, orders, old_orders, records.judgement_key(conversation)


def save(store: Store, link: Link) -> None:
    store.put(records.link_key(link.id), records.dumps(link))
    for key in link.keys + link.sure_keys:
        store.enlist(key, link.id)


def retire(store: Store, link: Link) -> None:
    """The conversation has moved on. The link stays for one more request, in case another history parts from it."""
    for key in link.keys:
        store.delist(key, link.id)


def forget(store: Store, link: str, sure_keys: list[str]) -> None:
    for key in sure_keys:
        store.delist(key, link)
    store.delete(records.link_key(link))
    store.delete(CLAIM + records.place_of(link))


async def _pinned(store: Store, conversation: str) -> Overview | None:
    (raw,) = await store.get(KEPT + records.overview_key(conversation))
    return records.loads(Overview, raw) if raw else None


async def pin(store: Store, overview: Overview, orders: Orders) -> None:
    """Keep the way to the conversation for as long as an order can still matter."""
    key = KEPT + records.overview_key(overview.id)
    old = await _pinned(store, overview.id)
    before = _entries(old.link) if old else set()
    matters = orders.allowed_at >= 0 or orders.resumed_at >= overview.age or orders.stop(overview.heard)
    after = _entries(overview.link) if matters else set()
    for entry in after:
        store.enlist(*entry)
    if matters:
        # It goes to the disk, so it holds none of the model's words, in which there may be a secret.
        link = replace(overview.link, reply=None, mentions=[], told=[])
        store.put(key, records.dumps(replace(overview, link=link)))
    elif old:
        store.delete(key)
    for entry in before - after:
        store.delist(*entry)


def _entries(link: Link) -> set[tuple[str, str]]:
    own = {(KEPT + key, link.id) for key in link.keys + link.sure_keys}
    return own | {(KEPT + name, link.conversation) for name in link.beginning.names}
