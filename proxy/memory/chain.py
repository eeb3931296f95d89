"""Finds the link that a request follows. The surest evidence is tried first, and in doubt there is no link."""

import time
from dataclasses import dataclass, field
from enum import Enum, auto

from proxy.breaker.breaker import Orders
from proxy.conversation import Turn
from proxy.memory import folded, index, likeness, records, released
from proxy.memory.records import Judgement, Link, Overview
from proxy.memory.request import KeyedRequest, random_id, signature
from proxy.memory.store import Store

# A request that comes again after a longer pause is a new try, and no longer a retry.
RETRY_SECONDS = 300
# A new run has the same first request. This outlasts a client's backoff, and ends before a job that runs each minute.
_FIRST_RETRY_SECONDS = 45
_MOST_COMPARED = 64  # links
_MOST_MISSED = 8  # turns


class Relation(Enum):
    EXTENDS = auto()  # the history has the link's reply, at `Found.at`
    RESENDS = auto()  # it ends where the link's own did, but for more prompts
    REPLACES = auto()  # it begins after the reply: a summary or `previous_response_id` stands for the rest
    FOLDS = auto()  # its text tells the past


@dataclass
class Found:
    link: Link
    relation: Relation
    at: int = 0
    forks: bool = False  # whether another request has followed the link, so that this begins a new conversation
    fold: folded.Fold | None = None
    overview: Overview | None = None
    orders: Orders = field(default_factory=Orders)
    judgement: Judgement = field(default_factory=Judgement)


class Search:
    """Without `claims` it only looks, as for a request that is not the conversation's next step."""

    def __init__(self, store: Store, request: KeyedRequest, *, claims: bool) -> None:
        self._store, self._request, self._claims = store, request, claims

    async def find(self) -> Found | None:
        for way in (self._by_history, self._by_summary, self._by_folded_text, self._by_released_records):
            if found := await way():
                return found
        return None

    async def _by_history(self) -> Found | None:
        request, last = self._request, self._request.last
        relation, sure_keys, like_keys = Relation.EXTENDS, request.id_keys(last), []
        if request.previous_response:
            relation, sure_keys = Relation.REPLACES, [request.key("answer", request.previous_response)]
        elif last:
            like_keys = [request.key("reply", signature(last)), request.key("ask", request.shape.before)]
        retry_keys = [request.retry_key(history) for history in reversed(request.prefixes.values())]
        lists = await index.listed(self._store, sure_keys + like_keys + retry_keys)
        sure = lists[sure_keys[0]] if sure_keys else []
        same_reply, same_request = [lists[key] for key in like_keys] or ([], [])
        both = set(same_request).intersection(same_reply)
        # A server that makes up ids from the content gives several agents the same one.
        exact = [id for id in sure if id in both] or sure or [id for id in same_reply if id in both]

        if found := await self._follow(exact, relation):
            mend = found.link.provisional and self._store.reachable
            return (mend and await self._by_earlier_turns(_MOST_COMPARED)) or found
        return (
            await self._retry([id for key in retry_keys for id in lists[key]])
            or await self._part_from(sure, relation)
            or await self._follow(await self._edited(same_reply, same_request), relation)
            or await self._by_earlier_turns(_MOST_MISSED)
        )

    async def _follow(self, ids: list[str], relation: Relation, at: int | None = None) -> Found | None:
        """Take the first of these links whose place in its chain no other request has followed."""
        places: dict[str, str] = {}
        for id in ids:
            places.setdefault(records.place_of(id), id)
        while place := await self._claim(list(places)):
            found = await self._load(places.pop(place), relation, at)
            if found and not (found.overview and found.overview.link.number > found.link.number):
                return found
        return None

    async def _claim(self, names: list[str]) -> str | None:
        return await self._store.claim(names) if names and self._claims else next(iter(names), None)

    async def _load(self, id: str, relation: Relation, at: int | None = None) -> Found | None:
        ((overview, orders, judgement),) = await index.read(self._store, [records.conversation_of(id)])
        links = [overview.link] if overview and overview.link.id == id else await index.links(self._store, [id])
        at = self._request.last_at if at is None else at
        return Found(links[0], relation, at, overview=overview, orders=orders, judgement=judgement) if links else None

    async def _retry(self, ids: list[str]) -> Found | None:
        request = self._request
        identified = request.caller.session or (request.last and random_id(request.last))
        for id in ids[:_MOST_COMPARED]:
            if found := await self._load(id, Relation.RESENDS):
                link = found.link
                fresh = time.time() - (link.ended or time.time()) < _FIRST_RETRY_SECONDS
                # A first prompt with another added is more likely another task that shares a preamble.
                alike = link.number or request.last or link.shape.whole == request.shape.whole or not link.usable
                if alike and (fresh or link.number or identified) and await self._claim([id]):
                    return found
        return None

    async def _part_from(self, ids: list[str], relation: Relation) -> Found | None:
        """The reply has been followed before. This is a changed retry of that request, or else a fork."""
        if not ids or not (found := await self._load(ids[0], relation)):
            return None
        latest = found.overview and found.overview.link
        if latest and latest.parent == found.link.id:
            ours, theirs = self._request.shape, latest.shape
            same_end = relation is Relation.EXTENDS and (ours.turns[:1], ours.tail) == (theirs.turns[:1], theirs.tail)
            if ours.whole == theirs.whole or same_end or (latest.outcome and not latest.usable):
                found.link, found.relation = latest, Relation.RESENDS
                return found
        return Found(found.link, relation, found.at, forks=True)

    async def _edited(self, same_reply: list[str], same_request: list[str]) -> list[str]:
        """The links that fit though the harness has changed the history or the reply, the best first."""
        ids = list(dict.fromkeys(same_request[:_MOST_COMPARED] + same_reply[:_MOST_COMPARED]))
        scores = {link.id: likeness.score(self._request, link) for link in await index.links(self._store, ids)}
        return sorted((id for id, score in scores.items() if score > 0), key=lambda id: -scores[id])

    async def _by_earlier_turns(self, most: int) -> Found | None:
        """The requests since one of these turns went past us."""
        request = self._request
        turns = {key: at for at, turn in request.latest_turns(most + 1)[1:] for key in request.id_keys(turn)}
        for key, ids in (await index.listed(self._store, list(turns))).items():
            found = await self._follow(ids, Relation.EXTENDS, turns[key])
            if found and not (found.link.provisional and most > _MOST_MISSED):
                return found
        return None

    async def _by_summary(self) -> Found | None:
        request, names = self._request, self._request.beginning.names
        if request.summary_at is not None:
            text = "\n".join(event.text for event in request.events[: len(request.head) + 1])
        elif len(request.spoken) > 1:  # the last may be a summary in unknown words
            text, names = request.spoken[-1].text, names[:1] if request.caller.session else []
        else:
            return None
        lines = request.line_keys(text, 24)
        lists = await index.listed(self._store, lines + names)
        if ids := [id for key in lines for id in lists[key]]:
            if found := await self._follow(ids, Relation.REPLACES):
                return self._with_kept_turns(found)
            if found := await self._load(ids[0], Relation.REPLACES):
                return self._with_kept_turns(Found(found.link, found.relation, found.at, forks=True))
        # A name that two conversations have is no evidence.
        for overview, *_ in await index.read(self._store, [lists[name][0] for name in names if len(lists[name]) == 1]):
            ids = [overview.link.id] if overview and self._compacts(overview.link) else []
            if found := await self._follow(ids, Relation.REPLACES):
                return self._with_kept_turns(found)
        return None

    def _compacts(self, link: Link) -> bool:
        """Whether the request, which shares only a name with the link, is likelier its compaction than a new run."""
        request = self._request
        if link.beginning.head == request.shape.head or (request.summary_at is None and not link.beginning.lone_prompt):
            return False
        # A loop can get the very same summary twice, but so can a new run once the last has ended.
        again = not request.has_steps and bool(request.caller.session or link.outcome == "calls")
        return link.shape.head != request.shape.head or again

    def _with_kept_turns(self, found: Found) -> Found:
        request, link = self._request, found.link
        if request.last and link.reply and signature(request.last) == signature(link.reply):
            found.relation = Relation.EXTENDS
        elif request.has_steps and request.shape.turns[:1] == link.shape.turns[:1]:
            found.relation = Relation.RESENDS
        return found

    async def _by_folded_text(self) -> Found | None:
        request = self._request
        if request.has_steps or request.previous_response:
            return None
        folds = await folded.followed(self._store, request)
        if found := await self._follow(list(folds), Relation.FOLDS):
            found.fold = folds[found.link.id]
        return found

    async def _by_released_records(self) -> Found | None:
        if not self._store.shared or not (old := await released.find(self._store, self._request)):
            return None
        link, compacted = old
        if not (found := await self._follow([link.id], Relation.REPLACES)):
            return None
        found.link = link
        if self._request.previous_response:
            return found
        if not compacted:
            replied = isinstance(link.reply, Turn) and len(self._request.events) > link.shape.length
            found.relation = Relation.EXTENDS if replied else Relation.RESENDS
            return found
        return self._with_kept_turns(found)
