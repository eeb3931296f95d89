"""Our own routes, under `/_loopbreak/`."""

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from proxy import __version__
from proxy.server.services import Services


def routes(services: Services) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/_loopbreak/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "version": __version__}

    @app.get("/_loopbreak/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(services.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
