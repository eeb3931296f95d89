"""`loopbreak demo`: one agent meets one looping model, first directly and then through the proxy."""

import asyncio
import logging
import textwrap

from proxy.cli.demo import agent, crowd
from proxy.cli.demo.model import Asked, Model
from proxy.cli.demo.wire import Completion
from proxy.config.settings import Settings
from proxy.server.embedded import serving

_TASK = "The app cannot reach its database. Find out why."
_PATIENCE = 20
_RESULTS = {"ls config": "app.yaml  logging.yaml", "cat config/db.yaml": "cat: config/db.yaml: No such file"}


def _looping(asked: Asked) -> Completion:
    return Completion(calls=[("bash", {"command": "cat config/db.yaml" if asked.steps else "ls config"})], pause=0.004)


async def _run(title: str, url: str) -> str | None:
    print(f"\n{title}")
    ran: list[str] = []

    def shell(command: str) -> str:
        ran.append(command)
        print(f"  {len(ran):>3}  $ {command:<20} {_RESULTS[command]}", flush=True)
        return _RESULTS[command]

    async with agent.client_for(url) as client:
        answer = await agent.work(client, "demo", [{"role": "user", "content": _TASK}], shell, _PATIENCE)
    ending = answer or f"Still looping after {len(ran)} calls. The demo gives up here; a real agent would not."
    print("\n" + textwrap.fill(ending, 100, initial_indent="  ", subsequent_indent="  "))
    return answer


async def _both() -> int:
    print(f"A scripted model, and a small agent. Its task: {_TASK}")
    async with Model(_looping).serving() as model:
        await _run("Without loopbreak", model)
        # Built without validation, so that the user's LOOPBREAK_ variables play no part.
        async with serving(Settings.model_construct(upstream=model, port=0, state_dir=None)) as (proxy, _):
            answer = await _run("Through loopbreak", proxy)
    print("\nIn front of your own server: loopbreak serve --upstream http://127.0.0.1:8080")
    print("To see the dashboard at work: loopbreak demo --watch")
    return 0 if answer else 1


def show(*, watch: bool) -> int:
    logging.getLogger("loopbreak").setLevel(logging.ERROR)
    return asyncio.run(crowd.watch() if watch else _both())
