"""Counts the tasks that a looping agent finishes on a real model, with and without the proxy: docs/recovery.md."""

import argparse
import json
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import groupby, product
from pathlib import Path

import httpx

from bench.recovery import agent, tools
from bench.recovery.model import SESSION, Model
from bench.recovery.report import ARMS, report
from bench.recovery.tasks import TASKS, Task
from bench.recovery.tools import Json
from tests.real import servers


def _arguments() -> argparse.Namespace:
    names = [task.name for task in TASKS]
    parser = argparse.ArgumentParser("python -m bench.recovery", description=__doc__)
    add = parser.add_argument
    add("--upstream", metavar="URL", help="a chat completions server; API_KEY is its key (default: start llama-server)")
    add("--model", default=servers.MODEL)
    add("--samples", type=int, default=1, help="for each task and arm (default: 1)")
    add("--steps", type=int, default=3, help="the most replies that the agent takes (default: 3)")
    add("--max-tokens", type=int, default=80, help="raise it for a model that reasons (default: 80)")
    add("--parallel", type=int, default=1, help="projects at a time (default: 1)")
    add("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    add("--tasks", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("--cache", type=Path, metavar="FILE", help="the model's answers so far (default: .cache/real/answers.jsonl)")
    add("--out", type=Path, metavar="FILE", help="write every run to this JSONL file")
    add("--report", type=Path, metavar="FILE", help="print the tables for such a file, and ask no model")
    return parser.parse_args()


def _run(args: argparse.Namespace, model: Model, url: str, task: Task, arm: str, sample: int) -> Json:
    session = model.session(sample)
    request = {"model": args.model, "temperature": 0.7, "top_p": 0.95, "max_tokens": args.max_tokens}
    request["tools"] = [tools.declaration(tool) for tool in task.project.tools]
    with httpx.Client(base_url=url, headers={SESSION: session.id}, timeout=None, trust_env=False) as client:

        def ask(history: list[Json]) -> Json:
            reply = client.post("/v1/chat/completions", json=request | {"messages": history})
            if reply.is_error:  # llama-server answers 500 to a call that it cannot parse
                print(f"{task.name}, {arm}: {reply.status_code} {reply.text[:200]}", file=sys.stderr)
                return {}
            return reply.json()["choices"][0]["message"]

        run = agent.work(task, agent.nudging(ask) if arm == "nudge" else ask, args.steps, looping=arm != "no-loop")
    print(f"{task.name:17} {arm:9} {sample}  {run['did']} {run['words']!r}", file=sys.stderr)
    tokens = {"prompt_tokens": session.prompt_tokens, "generated_tokens": session.generated_tokens}
    return {"task": task.name, "arm": arm, "sample": sample} | run | tokens


def _measure(args: argparse.Namespace) -> Iterator[Json]:
    cache = args.cache or servers.CACHE / "answers.jsonl"
    cache.parent.mkdir(parents=True, exist_ok=True)
    with nullcontext(args.upstream) if args.upstream else servers.llama_server() as upstream:
        model = Model(upstream.rstrip("/").removesuffix("/v1"), cache)
        with (
            model.served() as direct,
            servers.proxy(direct) as refusing,
            servers.proxy(direct, mode="recover") as recovering,
            ThreadPoolExecutor(args.parallel) as pool,
        ):
            urls = {"refuse": refusing, "recover": recovering}

            def in_turn(tasks: list[Task]) -> list[Json]:
                # A project's runs begin alike, so one after another they share the server's prompt cache.
                plan = product(tasks, args.arms, range(1, args.samples + 1))
                return [_run(args, model, urls.get(arm, direct), task, arm, sample) for task, arm, sample in plan]

            chosen = groupby((task for task in TASKS if task.name in args.tasks), lambda task: task.project)
            for runs in pool.map(in_turn, [list(tasks) for _, tasks in chosen]):
                yield from runs


def main() -> None:
    args = _arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers are stopped
    runs = [json.loads(line) for line in args.report.read_text().splitlines()] if args.report else list(_measure(args))
    if args.out:
        args.out.write_text("".join(json.dumps(run) + "\n" for run in runs))
    print(report(runs))


if __name__ == "__main__":
    main()
