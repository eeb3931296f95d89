"""Turns the records into tables."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median
from typing import get_args

from bench.recovery.contexts import CONTEXTS, HELD_OUT, Context, Json
from bench.recovery.labels import Label, calls_of, label, stuck_call

_CONTEXTS = {context.name: context for context in CONTEXTS}


def _share(count: int, total: int) -> str:
    return f"{count} ({count / total:.0%})" if total else "-"


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in [head, ["---"] * len(head), *rows])


def _context(record: Json) -> Context:
    return _CONTEXTS[record["context"]]


def _first_replies(arms: dict[str, list[Json]]) -> str:
    def column(records: list[Json], *, unguarded: bool = False) -> Counter[Label]:
        steps = [(_context(record), record["steps"][0]) for record in records]
        return Counter(label(context, (step["asks"][0] if unguarded else step)["message"]) for context, step in steps)

    recovered = arms.get("recover", [])
    columns = {
        "no proxy": column(recovered, unguarded=True),
        "recover": column(recovered),
        "recover, held out": column([record for record in recovered if _context(record) in HELD_OUT]),
    }
    columns |= {arm: column(arms.get(arm, [])) for arm in ("person, unhealed", "person, healed")}
    columns = {name: counts for name, counts in columns.items() if counts}
    rows = [["samples", *(counts.total() for counts in columns.values())]]
    rows.append(
        ["left the loop", *(_share(c.total() - c["repeat"] - c["stopped"], c.total()) for c in columns.values())]
    )
    rows += [[name, *(_share(c[name], c.total()) for c in columns.values())] for name in get_args(Label)]
    return _table(["next reply", *columns], rows) if columns else ""


def _relapses(arms: dict[str, list[Json]]) -> str:
    rows = []
    for arm in ("relapse, unhealed", "relapse, healed"):
        replies = [(_context(record), record["steps"][0]["asks"][0]["message"]) for record in arms.get(arm, [])]
        counts = [
            sum(stuck_call(c) in calls_of(message) for c, message in replies),
            sum((c.way.tool, json.dumps(c.way.arguments, sort_keys=True)) in calls_of(m) for c, m in replies),
            sum(label(c, message) == "write" for c, message in replies),
        ]
        rows += [[arm, len(replies), *(_share(count, len(replies)) for count in counts)]] if replies else []
    head = ["after the way out", "samples", "back to the looped call", "repeats the way out", "write"]
    return _table(head, rows) if rows else ""


def _whole_runs(records: list[Json]) -> str:
    if not records:
        return ""
    wrote = sum(any(label(_context(r), step["message"]) == "write" for step in r["steps"]) for r in records)
    went_on = [record for record in records if len(record["steps"]) > 1]
    relapsed = sum(
        any(stuck_call(_context(r)) in calls_of(ask["message"]) for step in r["steps"][1:] for ask in step["asks"])
        for r in went_on
    )
    asks = Counter(len(record["steps"][0]["asks"]) for record in records)
    lines = [
        f"Runs of up to 3 steps with an unasked write: {wrote} of {len(records)}.",
        f"Runs that went on with a call: {len(went_on)}. The model returned to the looped call in {relapsed}.",
        "Asks for the first reply: " + ", ".join(f"{n} in {count} runs" for n, count in sorted(asks.items())) + ".",
    ]
    # Later samples of a context find their prompts in the server's cache.
    firsts = [record["steps"][0]["asks"] for record in records if record["sample"] == 0]
    costs = [(a[0]["prompt"], a[1]["prompt"], a[1]["processed"]) for a in firsts if a[1:] and a[1]["processed"]]
    if costs:
        looped, healed, processed = (median(values) for values in zip(*costs, strict=True))
        lines.append(
            f"Median prompt tokens over {len(costs)} contexts: {looped:.0f} looped, {healed:.0f} in the second ask, "
            f"of which {processed:.0f} were processed anew."
        )
    return "\n".join(lines)


def report(records: Sequence[Json]) -> str:
    arms: dict[str, list[Json]] = {}
    sound = [record for record in records if "error" not in record["steps"][0]["message"]]
    for record in sound:
        arms.setdefault(record["arm"], []).append(record)
    errors = f"Left out: {len(records) - len(sound)} samples that got an error." if len(sound) < len(records) else ""
    parts = [_first_replies(arms), _whole_runs(arms.get("recover", [])), _relapses(arms), errors]
    return "\n\n".join(part for part in parts if part)
