"""Stands in for llama-server, with a model that repeats one call for ever."""

from aiohttp import web

from proxy.cli.demo.model import Model
from proxy.cli.demo.wire import Completion

app = web.Application()
app.router.add_route(
    "*", "/{path:.*}", Model(lambda asked: Completion(calls=[("bash", {"command": "cat db.yaml"})])).handle
)
web.run_app(app, port=8080)
