"""A scripted model, and the real proxy in front of it, on real sockets."""

import asyncio
import json

from proxy.cli.demo.model import Model
from proxy.cli.demo.wire import Completion
from tests.support.agents import AGENTS

CAT = ("bash", {"command": "cat db.yaml"})
LS = ("bash", {"command": "ls"})


def looping(asked):
    return Completion(calls=[CAT])


class Recording(Model):
    """Keeps what it was asked. A script may also return an async function of the request, for raw answers."""

    def __init__(self, script):
        super().__init__(script)
        self.asked = []
        self.busy = 0

    async def say(self, request, asked, reply):
        self.asked.append(asked)
        self.busy += 1
        try:
            return await (reply(request) if callable(reply) else super().say(request, asked, reply))
        finally:
            self.busy -= 1


class Rig:
    def __init__(self, stack, model, upstream, url, app, log):
        self.model, self.upstream, self.url, self.app, self.log = model, upstream, url, app, log
        self._stack = stack

    def agent(self, api="chat", stream=True, *, prompt="Find the database settings.", path="", url=None, **options):
        agent = AGENTS[api]((url or self.url) + path, stream=stream, **options)
        self._stack.push_async_callback(agent.close)
        return agent.say(prompt) if prompt else agent

    @property
    def incidents(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()] if self.log.exists() else []

    def count(self, metric, **labels):
        return self.app.services.metrics.registry.get_sample_value(f"loopbreak_{metric}_total", labels) or 0


async def until(condition, seconds=10):
    async with asyncio.timeout(seconds):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
