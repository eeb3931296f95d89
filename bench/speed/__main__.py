"""`make bench`. Linux only: it runs in a network namespace that has nothing but loopback."""

import argparse
import resource
import socket
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import uvloop

from bench.speed import chart, measures, proxies
from tests.harnesses.offline import raise_loopback, restart_offline

_PROXIES = ["nginx", "bare", "LiteLLM", "loopbreak"]
# Each list runs on a proxy of its own, so that peak memory belongs to the measure.
_RUNS = [["idle", "small", "events", "crowd"], ["medium", "large", "shapes"], ["gap"], ["tiny_steps"]]
_TOO_SLOW = ("shapes", "tiny_steps")  # for LiteLLM


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench ARGS=")
    parser.add_argument("--proxies", nargs="+", choices=_PROXIES, default=_PROXIES)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="also measure another version of loopbreak")
    parser.add_argument("--measures", nargs="*", choices=[name for run in _RUNS for name in run])
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--soak", type=int, default=100_000, metavar="REQUESTS")
    parser.add_argument("--chart", type=Path, default=proxies.ROOT / ".cache/speed.png")
    options = parser.parse_args()
    options.proxies = [*options.proxies, *([str(options.against.resolve())] if options.against else [])]
    return options


async def _measure(options: argparse.Namespace, home: Path) -> dict[str, dict[str, float]]:
    found = {name: defaultdict(list) for name in ["direct", *options.proxies]}
    async with proxies.running("direct", home) as direct:
        for round in range(options.rounds):
            found["direct"]["first_token_ms"].append((await measures.small(direct))["first_token_ms"])
            for key, value in (await measures.gap(direct)).items() if options.measures is None else ():
                found["direct"][key].append(value)
            # LiteLLM's one round takes longer than all the others.
            for name in (name for name in options.proxies if name != "LiteLLM" or not round):
                print(f"round {round + 1}: {name}", file=sys.stderr)
                for run in _RUNS:
                    wanted = [measure for measure in run if options.measures is None or measure in options.measures]
                    wanted = [measure for measure in wanted if name != "LiteLLM" or measure not in _TOO_SLOW]
                    for key, value in (await _run(name, wanted, home)).items():
                        found[name][key].append(value)
        if options.soak:
            async with proxies.running("loopbreak", home) as proxy:
                print("\n| Soak: requests | MB | Descriptors |\n|---|---|---|")
                for requests, megabytes, descriptors in await measures.soak(proxy, options.soak):
                    print(f"| {requests} | {megabytes:.0f} | {descriptors} |")
    return {name: {key: statistics.median(values) for key, values in keys.items()} for name, keys in found.items()}


async def _run(name: str, wanted: list[str], home: Path) -> dict[str, float]:
    figures: dict[str, float] = {}
    if wanted:
        async with proxies.running(name, home) as proxy:
            for measure in wanted:
                figures |= await getattr(measures, measure)(proxy)
    return figures


def _report(figures: dict[str, dict[str, float]]) -> None:
    print(f"\n| | {' | '.join(figures)} |\n|{'---|' * (len(figures) + 1)}")
    for key in dict.fromkeys(key for found in reversed(figures.values()) for key in found):
        print(
            f"| {key} | " + " | ".join(f"{found[key]:.4g}" if key in found else "" for found in figures.values()) + " |"
        )


def main() -> None:
    options = _options()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        if "LiteLLM" in options.proxies:
            proxies.install_litellm()
        restart_offline("-m", "bench.speed", *sys.argv[1:])
    raise_loopback()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as home:
        figures = uvloop.run(_measure(options, Path(home)))
    _report(figures)
    if options.measures is None:
        options.chart.parent.mkdir(exist_ok=True)
        chart.draw({name: figures[name] for name in figures if name in ("direct", *_PROXIES)}, options.chart)
        print(f"\nChart: {options.chart}")


main()
