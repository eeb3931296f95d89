"""Finds conversations, in memory or in the archive, and sums each up."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from datetime import UTC, datetime
from typing import get_args

import orjson
from cachetools import LRUCache

from proxy.admin import schema
from proxy.admin.backend import Backend
from proxy.config.settings import Settings
from proxy.conversation import Call
from proxy.conversation.text import one_line
from proxy.memory import records
from proxy.report import excerpts
from proxy.report.archive import Extras, Listing
from proxy.report.archiver import masked
from proxy.report.view import NEEDS_A_PERSON, ConversationView, Outcome, Status, policy_of

# Streams get their turn after each batch.
_BATCH = 50
_RANKS = {status: rank for rank, status in enumerate(get_args(Status))}


class ConversationFinder:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._copied: LRUCache[str, object] = LRUCache(10_000)

    async def in_memory(self, most: int, wanted: Callable[[ConversationView], bool]) -> list[ConversationView]:
        """Those with the latest requests first."""
        found: list[ConversationView] = []
        async for batch in self._batches():
            found += filter(wanted, batch)
            if len(found) >= most:
                break
        return found[:most]

    async def named(self, name: str, most: int) -> list[ConversationView]:
        """By our id, or else by a harness's session id, which an agent and its sub-agents may share."""
        if not name:
            return []
        if found := await self._backend.memory.read([name]):
            return [ConversationView.of(found[0])]
        if in_session := await self.in_memory(most, lambda view: view.overview.session == name):
            return in_session
        await self._backend.archiver.flush()
        return [records.loads(ConversationView, raw) for raw in await self._backend.archive.named(name, most)]

    async def kept(
        self, search: str, outcome: Outcome | None, since: float, limit: int
    ) -> tuple[list[ConversationView], Listing]:
        """The first `limit` in the archive's order, and the counts of all that match."""
        backend = self._backend
        await self._copy_from_replicas()
        await backend.archiver.flush()
        found = await backend.archive.conversations(search, outcome, since, limit)
        views = await asyncio.to_thread(lambda: [records.loads(ConversationView, raw) for raw in found.records])
        if search or not backend.archiver.failing:
            return views, found
        # On a full disk the archive is behind, and the agent that fills the disk must still be seen and stopped.
        live = await self.in_memory(limit, lambda view: outcome in (None, view.outcome))
        views = list({view.overview.id: view for view in (*views, *live)}.values())
        views.sort(key=lambda view: (view.outcome not in NEEDS_A_PERSON, view.outcome != "running"))
        outcomes = Counter[str](view.outcome for view in views)
        return views[:limit], Listing([], outcomes, sum(outcomes[name] for name in NEEDS_A_PERSON), len(views))

    async def _copy_from_replicas(self) -> None:
        """Proxies on other machines share memory with us, and no archive."""
        if self._backend.settings.memory == "local":
            return
        async for batch in self._batches():
            versions = {
                view.overview.id: (view.overview.updated, view.orders.given, view.judgement.age) for view in batch
            }
            changed = [view for view in batch if self._copied.get(view.overview.id) != versions[view.overview.id]]
            if not changed:
                return
            for view in changed:
                self._backend.archiver.note(view.overview)
            self._copied.update(versions)

    async def _batches(self) -> AsyncIterator[list[ConversationView]]:
        ids = await self._backend.memory.ids()
        for at in range(0, len(ids), _BATCH):
            yield [ConversationView.of(one) for one in await self._backend.memory.read(ids[at : at + _BATCH])]
            await asyncio.sleep(0)

    async def summaries(self, views: Sequence[ConversationView]) -> list[schema.Summary]:
        await self._backend.archiver.flush()
        archive, settings, ids = self._backend.archive, self._backend.settings, [view.overview.id for view in views]
        distinctions, extras = await archive.distinctions(ids), await archive.extras(ids)

        def summary(view: ConversationView, extras: Extras) -> schema.Summary:
            return _summary(masked(view), extras, distinctions.get(view.overview.id), settings)

        return await asyncio.to_thread(lambda: [*map(summary, views, extras)])


def rank(view: ConversationView) -> tuple[bool, int, float]:
    """The suspicious first. Ties go by start, so that the order does not change with every request."""
    return (False, _RANKS[view.status], -view.overview.started) if view.live else (True, 0, -view.overview.updated)


def _summary(view: ConversationView, extras: Extras, distinction: str | None, settings: Settings) -> schema.Summary:
    overview, reply = view.overview, view.overview.reply
    parts = [*(records.loads(ConversationView, raw).overview for raw in extras.earlier_parts), overview]
    outcome = "continued" if extras.continued_in else view.outcome
    call = reply.steps[-1].call if reply and reply.steps else None
    if extras.latest_incident and not call and (overview.state == "open" or view.ordered):
        incident = orjson.loads(extras.latest_incident)
        named = [*incident.get("refused", ())[:1], *incident.get("calls", ())[-1:]]
        call = Call(named[0]["name"], named[0]["arguments"]) if named else None
    return schema.Summary(
        id=overview.id,
        session=overview.session or None,
        parent_session=overview.parent_session or None,
        model=overview.model,
        harness=overview.harness,
        api=overview.api,
        profile=overview.profile or None,
        task=one_line(excerpts.shown(overview.task), 200),
        distinction=distinction,
        earlier_parts=[part.id for part in parts[:-1]],
        continued_in=extras.continued_in,
        started=datetime.fromtimestamp(parts[0].started, UTC),
        updated=datetime.fromtimestamp(overview.updated, UTC),
        mode=policy_of(overview, settings)[0].mode,
        state=view.state,
        status=view.status,
        outcome=outcome,
        needs_person=outcome in NEEDS_A_PERSON and not extras.dismissed,
        failure=view.failure if outcome == "failed" else None,
        allowed=view.orders.allowed_at >= 0,
        live=view.live,
        busy=overview.busy,
        steps=overview.steps,
        tokens=overview.tokens,
        all_tokens=sum(part.all_tokens for part in parts),
        doubt=overview.doubt,
        verdict=_verdict(view),
        last_call=call
        and schema.ShownCall(name=call.name, arguments=excerpts.shown(excerpts.line(call.arguments, 300))),
        last_words=one_line(excerpts.shown(reply.text), 200) if reply else "",
    )


def _verdict(view: ConversationView) -> schema.Finding | None:
    overview, flag, order = view.overview, view.flag, view.ordered
    if order and not (flag and (flag.rule, flag.heard, overview.state) == (order.rule, overview.heard, "open")):
        return schema.Finding(rule=order.rule, reason=order.reason, action="ordered", turn=overview.age)
    return schema.Finding(rule=flag.rule, reason=flag.reason, action=flag.action, turn=flag.age) if flag else None
