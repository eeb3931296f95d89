"""The JSON API, for the dashboard and for programs. `admin` has checked the token before a request gets here."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Path, Query
from fastapi.security import HTTPBearer
from pydantic import BeforeValidator

from proxy import __version__
from proxy.admin import conversations, permanent, schema
from proxy.admin.archive import Archive
from proxy.admin.conversations import Entry
from proxy.admin.transcripts import Transcripts, strip
from proxy.server import upstream
from proxy.server.services import Services

_PREFIX = "/_loopbreak/api"
_MOST = 500
Limit = Annotated[int, Query(ge=0, le=_MOST)]
Name = Annotated[str, Path(description="Our id, or the harness's session id.")]
# The plus of an incident's time arrives as a space if the time is pasted into a URL.
Time = Annotated[datetime, BeforeValidator(lambda text: re.sub(r"(T\S+) (\d\d:\d\d)$", r"\1+\2", text))]


def _problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": schema.Problem} for status in statuses}


def application(services: Services) -> FastAPI:
    app = FastAPI(
        title="loopbreak",
        version=__version__,
        openapi_url=f"{_PREFIX}/openapi.json",
        docs_url=None,  # these pages load their scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.include_router(_routes(services), prefix=_PREFIX)
    return app


def _routes(services: Services) -> APIRouter:
    # The dependency only puts the token into the OpenAPI document.
    router = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))], responses=_problems(401))
    store, archive, transcripts = services.memory, Archive(services), Transcripts(services)

    async def find(name: str, most: int) -> list[Entry]:
        if found := await conversations.named(store, name, most):
            return found
        raise HTTPException(404, "No conversation in memory has this id or session id.")

    async def afterwards(entries: list[Entry]) -> list[schema.Summary]:
        entries = await conversations.read(store, [entry.card.id for entry in entries])
        return [entry.summary(services.settings) for entry in entries]

    @router.get("/status")
    async def get_status() -> schema.Proxy:
        return schema.Proxy(
            version=__version__,
            time=datetime.now(UTC),
            upstream=upstream.shown(services.settings.upstream),
            mode=services.settings.policy.mode,
            settings_problem=services.settings_problem,
        )

    @router.get("/conversations")
    async def list_conversations(
        limit: Limit = 100,
        status: schema.Status | None = None,
        session: str | None = None,
        parent_session: str | None = None,
        strips: bool = False,
    ) -> schema.Conversations:
        """Of those that match, the `limit` with the latest requests. The live and suspicious ones come first."""

        def wanted(entry: Entry) -> bool:
            named = session in (None, entry.card.session) and parent_session in (None, entry.card.parent_session)
            return named and (status is None or status == entry.status)

        entries, total = await conversations.latest(store, limit, wanted)
        entries.sort(key=Entry.rank)
        summaries = [entry.summary(services.settings) for entry in entries]
        for summary, marks in zip(summaries, await transcripts.strips(entries) if strips else (), strict=False):
            summary.strip = marks
        return schema.Conversations(conversations=summaries, total=total)

    @router.get("/conversations/{id:path}", responses=_problems(404), response_model_exclude_unset=True)
    async def get_conversation(id: Name) -> schema.Detail:
        """For a session id, the conversation with the latest request."""
        (entry,) = await find(id, 1)
        lines = await transcripts.lines(entry)
        own = [filed for filed in await archive.latest() if entry.card.id in filed.names]
        return schema.Detail(
            **dict(entry.summary(services.settings), strip=strip(lines)),
            lines=lines,
            incidents=[filed.read() for filed in own[:20]],
            yaml=permanent.settings_for(entry, services.settings),
        )

    @router.post("/conversations/{id:path}/stop", responses=_problems(404, 409))
    async def stop(id: Name) -> schema.Ordered:
        """End the reply in flight, and refuse until a person's next turn. A session id stops all that share it."""
        entries = [e for e in await find(id, _MOST) if e.policy(services.settings)[0].mode not in ("off", "observe")]
        if not entries:
            raise HTTPException(409, "In this conversation's mode, observe or off, loopbreak changes no reply.")
        for entry in entries:
            await services.memory.stop(entry.card)
        return schema.Ordered(conversations=await afterwards(entries))

    @router.post("/conversations/{id:path}/allow", responses=_problems(404))
    async def allow(id: Name) -> schema.Allowed:
        """Lift any stop, and let the flagged pattern go on. Other loops are still stopped."""
        entries = await find(id, _MOST)
        for entry in entries:
            await services.memory.allow(entry.card)
        changes = (permanent.settings_for(entry, services.settings) for entry in entries)
        return schema.Allowed(conversations=await afterwards(entries), yaml=next(filter(None, changes), None))

    @router.get("/incidents", response_model_exclude_unset=True)
    async def list_incidents(
        limit: Limit = 100,
        conversation: Annotated[str | None, Query(description="Our id, or the harness's session id.")] = None,
        since: Annotated[Time | None, Query(description="Only later ones. Without a zone it is UTC.")] = None,
    ) -> schema.Incidents:
        """The latest first, from memory and from the end of the log."""
        found = await archive.latest()
        if conversation is not None:
            found = [filed for filed in found if conversation in filed.names]
        if since is not None:
            found = [filed for filed in found if filed.time > since.replace(tzinfo=since.tzinfo or UTC)]
        return schema.Incidents(incidents=[filed.read() for filed in found[:limit]], total=len(found))

    return router
