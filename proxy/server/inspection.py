"""Reads a request on a guarded route. Whatever cannot be read goes upstream as it came."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from proxy.breaker.reply import Reply
from proxy.breaker.request import Request
from proxy.config import harnesses
from proxy.conversation import Conversation, jsontext
from proxy.conversation.text import digest, one_line
from proxy.detect import prompts
from proxy.dialects.protocol import Json
from proxy.memory.landmarks import Caller, Landmarks
from proxy.memory.recall import recall
from proxy.memory.visit import Visit
from proxy.server.client import Client
from proxy.server.recorder import Recorder
from proxy.server.route import Route

# Work on a larger body goes to a thread, which lets other clients' streams run in between.
_LARGE = 1 << 20
T = TypeVar("T")


async def inspect(route: Route, raw: bytes) -> tuple[Reply, Recorder] | None:
    cause = "history"
    try:
        body, conversation = await _run(lambda: _read(route, raw), raw)
        cause = "rule"
        return await _prepare(route, raw, body, conversation)
    except Exception as error:
        route.services.reporter.failed_open(cause, error)
        return None


async def _run(work: Callable[[], T], raw: bytes) -> T:
    return await asyncio.to_thread(work) if len(raw) > _LARGE else work()


def _read(route: Route, raw: bytes) -> tuple[Json, Conversation]:
    body = jsontext.loads(raw)
    return body, route.dialect.read(body)


async def _prepare(route: Route, raw: bytes, body: Json, conversation: Conversation) -> tuple[Reply, Recorder] | None:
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

    def prepare() -> tuple[Reply, Recorder]:
        visit = Visit(store, marks, recalled, aside=aside)
        loud = route.client.header("user-agent").startswith(harnesses.NEEDS_LOUD_HEARTBEAT)
        limits, recoveries = route.settings.limits, tuple(visit.card.recoveries)
        request = Request(route.dialect, body, visit.breaker, limits, recoveries, visit.withheld, aside, loud)
        return Reply(request), Recorder(route, visit, body)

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
