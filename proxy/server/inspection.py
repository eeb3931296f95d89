"""Reads a request on a guarded route. Whatever cannot be read goes upstream as it came."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

import orjson

from proxy.breaker import healing, wording
from proxy.config import harnesses
from proxy.conversation import Conversation
from proxy.conversation.text import digest, one_line
from proxy.detect import prompts
from proxy.dialects.protocol import Json
from proxy.memory.landmarks import Caller, Landmarks
from proxy.memory.recall import recall
from proxy.memory.visit import Visit
from proxy.server.case import Case
from proxy.server.client import Client
from proxy.server.exchange import Exchange
from proxy.server.route import Route

# Work on a larger body goes to a thread, which lets other clients' streams run in between.
_LARGE = 1 << 20
T = TypeVar("T")


async def inspect(route: Route, raw: bytes) -> None:
    cause = "history"
    try:
        body, conversation = await _run(lambda: _read(route, raw), raw)
        cause = "rule"
        exchange = await _prepare(route, raw, body, conversation)
    except Exception as error:
        route.services.reporter.failed_open(cause, error)
        exchange = None
    await (exchange.run() if exchange else route.relay(raw))


async def _run(work: Callable[[], T], raw: bytes) -> T:
    return await asyncio.to_thread(work) if len(raw) > _LARGE else work()


def _read(route: Route, raw: bytes) -> tuple[Json, Conversation]:
    body = orjson.loads(raw)
    return body, route.dialect.read(body)


async def _prepare(route: Route, raw: bytes, body: Json, conversation: Conversation) -> Exchange | None:
    caller, store = _caller(route, body), route.services.store
    policy, glob = route.settings.policy_for(caller.model, route.profile)
    source = f'models "{glob}"' if glob else "policy"
    source += f", profile {route.profile}" if route.profile else ""
    treatment = "passed unguarded, as mode is off" if policy.mode == "off" else f"guarded, mode {policy.mode}"
    route.services.reporter.once(f"{caller.harness}, model {caller.model}, {caller.api} API: {treatment} ({source})")
    if policy.mode == "off":
        return None

    aside = prompts.is_side_request(conversation, policy)
    marks = Landmarks(caller, body, conversation, policy)
    recalled = await recall(store, marks, body.get("previous_response_id"), aside=aside)

    def prepare() -> Exchange:
        visit = Visit(store, marks, recalled, aside=aside)
        case = Case(route, visit, body)
        edits = healing.edits(visit.breaker.state, visit.card.recoveries) if case.acts else None
        asked = route.dialect.edit(body, edits) if edits else body
        # A strict server refuses to go on from a call that has no result.
        if visit.withheld and route.dialect.answer_stored:
            asked = route.dialect.answer_stored(asked, visit.withheld, wording.NOT_RUN)
        return Exchange(case, raw if asked is body else orjson.dumps(asked))

    return await _run(prepare, raw)


def _caller(route: Route, body: Json) -> Caller:
    client = route.client
    session, parent = _first(client, harnesses.SESSION_HEADERS), _first(client, harnesses.PARENT_SESSION_HEADERS)
    return Caller(
        scope=digest(
            client.header("authorization"), client.header("x-api-key"), client.header("api-key"), route.profile
        ),
        api=route.dialect.name,
        model=one_line(str(body.get("model") or ""), 200),
        harness=one_line(client.header("user-agent").partition(" (")[0], 60) or "unnamed client",
        profile=route.profile,
        session=session,
        parent_session="" if parent == session else parent,
    )


def _first(client: Client, names: tuple[str, ...]) -> str:
    return one_line(next(filter(None, map(client.header, names)), ""), 200)
