import asyncio

from aiohttp import web

from proxy.cli.demo.model import Model


class Receiver(Model):
    """Takes webhooks and notifications. Answers with the given statuses, and then with 200."""

    def __init__(self, *statuses):
        self.statuses, self.posts, self.ready = list(statuses), [], asyncio.Event()
        self.ready.set()

    async def handle(self, request):
        self.posts.append((request.path_qs, request.headers.get("Idempotency-Key"), await request.json()))
        await self.ready.wait()
        return web.Response(status=self.statuses.pop(0) if self.statuses else 200)

    @property
    def bodies(self):
        return [body for *_, body in self.posts]
