"""Our own routes, under `/_loopbreak/`. Those here show nobody's text, and need no token."""

from pathlib import Path

from fastapi import FastAPI, HTTPException, Response
from fastapi.responses import RedirectResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from proxy import __version__
from proxy.server.services import Services
from proxy.watch import api
from proxy.watch.access import API, Access

# Not from `mimetypes`: on Windows it may call a script plain text, which a browser then refuses to run.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def routes(services: Services) -> Access:
    app = FastAPI(
        title="loopbreak",
        version=__version__,
        openapi_url=f"{API}/openapi.json",
        docs_url=None,  # these pages load their scripts from the internet
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.include_router(api.routes(services), prefix=API)
    files = {
        path.name: (path.read_bytes(), _TYPES[path.suffix])
        for path in Path(__file__).with_name("dashboard").iterdir()
        if path.suffix in _TYPES
    }

    @app.head("/_loopbreak/health", include_in_schema=False)
    @app.get("/_loopbreak/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "version": __version__}

    @app.get("/_loopbreak/metrics", include_in_schema=False)
    async def metrics() -> Response:
        return Response(generate_latest(services.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/_loopbreak", include_in_schema=False)
    async def entrance() -> Response:
        # Relative, like every URL in the page, so that a reverse proxy may mount us anywhere.
        return RedirectResponse("_loopbreak/")

    @app.get("/_loopbreak/{name:path}", include_in_schema=False)
    async def dashboard(name: str) -> Response:
        if not (file := files.get(name or "index.html")):
            raise HTTPException(404)
        return Response(file[0], media_type=file[1])

    return Access(app, services)
