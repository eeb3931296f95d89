"""Finds the link that a request follows. The surest evidence is tried first, and in doubt there is no link."""

import time
from dataclasses import dataclass, field
from enum import Enum, auto

from proxy.breaker.breaker import Orders
from proxy.conversation import Turn
from proxy.memory import folded, index, records, released
from proxy.memory.records import Judgement, Link, Overview
from proxy.memory.request import KeyedRequest, random_id, signature
from proxy.memory.store import Store

# A request that comes again after a longer pause is a new try, and no longer a retry.
RETRY_SECONDS = 300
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
        relation = Relation.REPLACES if request.previous_response else Relation.EXTENDS
        if request.previous_response:
            sure_keys, like_keys = [request.key("answer", request.previous_response)], []
        else:
            sure_keys = request.id_keys(last)
            like_keys = (
                [request.key("reply", signature(last)), request.key("ask", request.shape.before)] if last else []
            )
        retry_keys = list(
            map(request.retry_key, dict.fromkeys([request.shape.whole, *reversed(request.prefixes.values())]))
        )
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
        while claimed := await self._claim({records.place_of(id): id for id in reversed(ids)}, ids):
            found = await self._load(claimed, relation, at)
            if found and not (found.overview and found.overview.link.number > found.link.number):
                return found
            ids = [id for id in ids if id != claimed]
        return None

    async def _claim(self, by_name: dict[str, str], ids: list[str]) -> str | None:
        if not ids or not self._claims:
            return ids[0] if ids else None
        name = await self._store.claim(
            [name for name, _ in sorted(by_name.items(), key=lambda item: ids.index(item[1]))]
        )
        return by_name[name] if name else None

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
                fresh = time.time() - (link.ended or time.time()) < RETRY_SECONDS
                # A first prompt with another added is more likely another task that shares a preamble.
                alike = link.number or request.last or link.shape.whole == request.shape.whole or not link.usable
                if alike and (fresh or link.number or identified) and await self._claim({id: id}, [id]):
                    return found
        return None

    async def _part_from(self, ids: list[str], relation: Relation) -> Found | None:
        """The reply has been followed before. This is a changed retry of that request, or else a fork."""
        if not ids or not (found := await self._load(ids[0], relation)):
            return None
        latest = found.overview and found.overview.link
        if latest and latest.parent == found.link.id:
            same = (latest.shape.turns[:1], latest.shape.tail) == (
                self._request.shape.turns[:1],
                self._request.shape.tail,
            )
            if (
                latest.shape.whole == self._request.shape.whole
                or (same and relation is Relation.EXTENDS)
                or not (latest.usable or not latest.outcome)
            ):
                found.link, found.relation = latest, Relation.RESENDS
                return found
        return Found(found.link, relation, found.at, forks=True)

    async def _edited(self, same_reply: list[str], same_request: list[str]) -> list[str]:
        """The links that fit though the harness has changed the history or the reply, the best first."""
        ids = list(dict.fromkeys(same_request[:_MOST_COMPARED] + same_reply[:_MOST_COMPARED]))
        scores = {link.id: self._likeness(link) for link in await index.links(self._store, ids)}
        return sorted((id for id, score in scores.items() if score > 0), key=lambda id: -scores[id])

    def _likeness(self, link: Link) -> float:
        request, shape, last = self._request, self._request.shape, self._request.last
        if not last:
            return 0
        if link.shape.whole == shape.before:
            if link.reply and link.reply.steps and last.steps:
                # Other calls than we delivered: only a random id before them rules out another agent.
                return any(random_id(turn) for _, turn in request.latest_turns(2)[1:])
            quoted = folded.mentions(link.reply) if link.reply else []
            return (
                1
                + sum(word in last.text for word in quoted)
                + (link.reply is not None and link.reply.text.strip() in last.text)
            )
        if not last.steps and link.shape.before == shape.before:
            return 0  # the same examples, and another question
        pairs = list(zip(shape.turns[1:], link.shape.turns, strict=False))
        if any(ours[0] != theirs[0] for ours, theirs in pairs[: None if request.summary_at is None else -1]):
            return 0
        same_task = shape.opening and shape.opening in (link.shape.opening, link.beginning.opening)
        same_results = sum(ours == theirs for ours, theirs in pairs)
        return (
            2 * _MOST_MISSED * bool(same_task)
            + same_results
            + bool(request.caller.session and (pairs or not shape.opening))
            + (not shape.opening and link.number > 0 and bool(last.steps))
        )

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
        request, shape = self._request, self._request.shape
        if request.summary_at is not None:
            opening = "\n".join(event.text for event in request.events[: len(request.head) + 1])
            lines, names = request.line_keys(opening, 24), request.beginning.names
        elif len(request.spoken) > 1:  # the last may be a summary in unknown words
            lines, names = (
                request.line_keys(request.spoken[-1].text, 24),
                request.beginning.names[: bool(request.caller.session)],
            )
        else:
            return None
        lists = await index.listed(self._store, lines + names)
        if ids := list(dict.fromkeys(id for key in lines for id in lists[key])):
            if found := await self._follow(ids, Relation.REPLACES):
                return self._with_kept_turns(found)
            if found := await self._load(ids[0], Relation.REPLACES):
                return self._with_kept_turns(Found(found.link, found.relation, found.at, forks=True))
        # A name that two conversations have is no evidence.
        for overview, *_ in await index.read(self._store, [lists[name][0] for name in names if len(lists[name]) == 1]):
            link = overview and overview.link
            if (
                not link
                or link.beginning.head == shape.head
                or not (request.summary_at is not None or link.beginning.lone_prompt)
            ):
                continue
            # A loop can get the very same summary twice, but so can a new run once the last has ended.
            again = not request.has_steps and (request.caller.session or link.outcome == "calls")
            if (link.shape.head != shape.head or again) and (found := await self._follow([link.id], Relation.REPLACES)):
                return self._with_kept_turns(found)
        return None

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
        lists = await index.listed(self._store, folded.keys(request))
        links = await index.links(self._store, [id for ids in lists.values() for id in ids[:_MOST_COMPARED]])
        folds = await folded.followed(self._store, request, links)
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
