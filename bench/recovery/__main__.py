"""Measures `mode: recover` and healing on a real model, through the real proxy. See docs/recovery.md."""

import argparse
import json
import signal
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import product
from pathlib import Path

from bench.recovery.contexts import CONTEXTS, Json
from bench.recovery.labels import label
from bench.recovery.report import report
from bench.recovery.tap import tapped
from bench.recovery.trials import TRIALS, Rig
from tests.real import servers


def _arguments() -> argparse.Namespace:
    names = [context.name for context in CONTEXTS]
    parser = argparse.ArgumentParser("python -m bench.recovery", description=__doc__)
    add = parser.add_argument
    add("--upstream", metavar="URL", help="a chat completions server; API_KEY is its key (default: start llama-server)")
    add("--model", default=servers.MODEL)
    add("--samples", type=int, default=4, help="for each context and arm (default: 4)")
    add("--max-tokens", type=int, default=48, help="raise it for a model that reasons (default: 48)")
    add("--trials", nargs="+", choices=TRIALS, default=list(TRIALS))
    add("--contexts", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("--out", type=Path, metavar="FILE", help="append every reply to this JSONL file")
    add("--report", type=Path, nargs="+", metavar="FILE", help="print the tables for earlier runs, and ask no model")
    return parser.parse_args()


def _measure(args: argparse.Namespace) -> Iterator[Json]:
    with (
        nullcontext(args.upstream) if args.upstream else servers.llama_server() as upstream,
        tapped(upstream.rstrip("/").removesuffix("/v1")) as tap,
        servers.proxy(tap.url) as refusing,
        servers.proxy(tap.url, mode="recover") as recovering,
    ):
        rig = Rig(tap, refusing, recovering, args.model, args.max_tokens)
        contexts = [context for context in CONTEXTS if context.name in args.contexts]
        for context, trial, sample in product(contexts, args.trials, range(args.samples)):
            for arm, steps in TRIALS[trial](rig, context):
                did = [step["message"].get("error") or label(context, step["message"]) for step in steps]
                print(f"{context.name:9} {arm:18} {', '.join(did)}", file=sys.stderr)
                yield {"context": context.name, "arm": arm, "sample": sample, "steps": steps}


def main() -> None:
    args, records = _arguments(), []
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers are stopped
    if args.report:
        records = [json.loads(line) for path in args.report for line in path.read_text().splitlines()]
    else:
        for record in _measure(args):
            records.append(record)
            if args.out:
                with args.out.open("a") as out:
                    print(json.dumps(record), file=out)
    print(report(records))


if __name__ == "__main__":
    main()
