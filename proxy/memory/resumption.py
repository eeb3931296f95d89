"""Takes a conversation up where its last link left it: the new link, and the breaker to judge the request by."""

import secrets
import time
from dataclasses import dataclass, replace

from proxy.breaker import retries
from proxy.breaker.breaker import Barred, Breaker
from proxy.breaker.state import State
from proxy.conversation import Event
from proxy.memory import history, records, stopped, transcript
from proxy.memory.chain import RETRY_SECONDS, Found, Relation
from proxy.memory.recall import Recalled
from proxy.memory.records import Link
from proxy.memory.request import KeyedRequest


@dataclass
class Resumption:
    link: Link
    breaker: Breaker
    new: list[Event]  # the events that no earlier request had


def resume(request: KeyedRequest, recalled: Recalled) -> Resumption:
    link = Link(records.link_id(secrets.token_hex(6), 0), began=time.time(), shape=request.shape)
    link.provisional = recalled.provisional
    state = State(request.policy, system=request.conversation.system)
    if not (found := recalled.found):
        for event in request.events:
            state.feed(event)
        link.beginning, link.carried.tally = request.beginning, state.tally
        return Resumption(link, Breaker(state), request.events)

    last, resends = found.link, found.relation is Relation.RESENDS
    events = history.of(request, found, transcript.events(recalled.pages, history.WINDOW))
    if recalled.stopped_children:
        events.new, events.intact = stopped.marked(events.new, recalled.stopped_children), 0
    _inherit(link, found)
    link.intact = events.intact
    tally = replace(last.carried.tally, seconds=last.carried.tally.seconds + link.began - last.began)
    if resends and not last.number and last.usable:  # one more sample of an opening request
        tally.tokens = tally.seconds = 0
    for event in events.known:
        state.feed(event)
    state.resume(tally, after_error=last.outcome == "stopped" and resends and history.is_unchanged(request, found))
    for event in events.new:
        state.feed(event)
    link.carried.tally = state.tally
    return Resumption(link, Breaker(state, found.judgement.added_to(found.orders), _retry(link, found)), events.new)


def _inherit(link: Link, found: Found) -> None:
    last, resends = found.link, found.relation is Relation.RESENDS
    link.id = records.link_id(link.conversation if found.forks else last.conversation, last.number + (not resends))
    link.parent, link.parent_keys = (last.parent, last.parent_keys) if resends else (last.id, last.sure_keys)
    link.beginning, link.pages = last.beginning, last.pages
    if found.fold or resends:
        link.told, link.mentions = found.fold.told if found.fold else last.told, last.mentions
    link.carried = replace(
        last.carried,
        recoveries=[*last.carried.recoveries],
        flag=None if found.forks else last.carried.flag,
        resent=last.carried.resent + 1 if last.shape.whole == link.shape.whole else 0,
    )


def _retry(link: Link, found: Found) -> Barred | None:
    """What speaks against asking the model, from how the last requests ended."""
    last, carried = found.link, link.carried
    overruled = found.orders.given > last.began
    paused = link.began - (last.ended or last.began) > RETRY_SECONDS
    if overruled or paused or carried.tally.heard > last.carried.tally.heard:
        carried.futile = 0
    turned_typed = link.shape.typed and (not last.shape.typed or carried.refused_typed == link.shape.whole)
    if last.outcome == "stopped" and carried.flag and turned_typed and not (overruled or paused):
        carried.refused_typed = link.shape.whole
        return retries.typed(carried.flag.rule, carried.flag.reason)
    return retries.storm(carried.futile, RETRY_SECONDS)
