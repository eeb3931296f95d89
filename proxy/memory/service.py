"""What all requests share: the list of conversations, a person's orders, and the replies in flight."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from cachetools import LRUCache

from proxy.breaker.breaker import Orders
from proxy.breaker.state import OPERATOR
from proxy.conversation import Event
from proxy.detect.verdict import Verdict
from proxy.memory import index, records, transcript
from proxy.memory.records import Overview, Remembered
from proxy.memory.store import Store

Stop = Callable[[Verdict], None]
# Gets each overview that is saved, and with a request's first the events that it was judged by.
Listener = Callable[[Overview, Sequence[Event]], None]
_MOST_UNREAD = 30  # replies in a row
_ACTS = re.compile(r'"(?:actions?|tool|command)"|<code>|^Action:', re.MULTILINE)  # as opposed to a typed answer
_MOST_SHOWN = 1000  # events


class Memory:
    """`forgot` is called for each conversation that drops off the list."""

    def __init__(self, store: Store, forgot: Callable[[], None]) -> None:
        self.store = store
        self.in_flight: dict[Stop, str] = {}  # how to end each of this process's replies, and its conversation
        self.listeners: list[Listener] = []
        self._forgot = forgot
        self._unread: LRUCache[tuple[str, str], int] = LRUCache(1000)

    @property
    def problem(self) -> str | None:
        """Why orders may not outlive a restart."""
        return self.store.kept.problem

    async def ids(self) -> list[str]:
        """The latest request first."""
        return [id.decode() for id in await self.store.members(records.CONVERSATIONS)]

    async def read(self, ids: list[str]) -> list[Remembered]:
        """Leaves out those that are forgotten. Reading keeps nothing in memory."""
        found = await index.read(self.store, ids, peek=True)
        return [Remembered(overview, orders, judgement) for overview, orders, judgement in found if overview]

    async def with_orders(self, overviews: list[Overview]) -> list[Remembered]:
        """For overviews that the caller has kept itself."""
        found = await index.read(self.store, [overview.id for overview in overviews], peek=True)
        return [
            Remembered(own, orders, judgement) for own, (_, orders, judgement) in zip(overviews, found, strict=True)
        ]

    async def events(self, overview: Overview) -> list[Event]:
        """The latest, shortened, up to the overview's request and so without its reply."""
        return transcript.events(await transcript.fetch(self.store, overview.link.pages, peek=True), _MOST_SHOWN)

    def show(self, overview: Overview, most: int, events: Sequence[Event] = ()) -> None:
        """Make this the conversation's overview, and the first of a list of `most`."""
        overview.updated = time.time()
        self.store.put(records.overview_key(overview.id), records.dumps(overview))
        for oldest in self.store.push(records.CONVERSATIONS, overview.id.encode(), most):
            self.store.delete(records.overview_key(oldest.decode()))
            self._forgot()
        self.notify(overview, events)

    def notify(self, overview: Overview, events: Sequence[Event] = ()) -> None:
        for listener in self.listeners:
            listener(overview, events)

    def is_unguarded(self, overview: Overview) -> bool:
        """Call it after each reply. Whether this client's replies keep holding actions that no request brings back."""
        client, reply = (overview.harness, overview.model), overview.reply
        if overview.steps:
            self._unread.pop(client, None)
        elif reply and (reply.steps or (overview.link.mentions and _ACTS.search(reply.text))):
            self._unread[client] = self._unread.get(client, 0) + 1
        return self._unread.get(client, 0) >= _MOST_UNREAD

    async def stop(self, overview: Overview) -> None:
        """End the reply in flight, and refuse until a person's next turn."""
        overview, orders = await self._latest(overview)
        stop = replace(orders, stop_rule=OPERATOR.rule, stop_reason=OPERATOR.reason, stop_heard=overview.heard)
        await self._order(overview, stop)

    async def allow(self, overview: Overview) -> None:
        """Take back a stop by hand, and only that. If there is none, let the flagged pattern go on."""
        overview, orders = await self._latest(overview)
        stop = orders.stop(overview.heard)
        if stop and stop.rule == OPERATOR.rule:
            orders = replace(orders, resumed_at=overview.age + 1)
        else:
            orders = replace(orders, allowed=orders.allowed.union(overview.pattern), allowed_at=overview.age + 1)
        await self._order(overview, replace(orders, stop_rule=""))

    def interrupt(self, conversation: str, verdict: Verdict) -> None:
        """End this process's replies in a conversation."""
        for stop in [stop for stop, owner in self.in_flight.items() if owner == conversation]:
            stop(verdict)

    async def _latest(self, overview: Overview) -> tuple[Overview, Orders]:
        """The caller's copy serves if memory has none, as after a restart."""
        ((latest, orders, _),) = await index.read(self.store, [overview.id])
        return latest or overview, orders

    async def _order(self, overview: Overview, orders: Orders) -> None:
        self.store.put(records.orders_key(overview.id), records.dumps(replace(orders, given=time.time())))
        await index.pin(self.store, overview, orders)
        if stop := orders.stop(overview.heard):
            self.interrupt(overview.id, stop)
        await self.store.flush()
        await self.store.kept.saved()
