"""Tells loops from work: events in, verdict out. It knows no wire format and keeps no state."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from hashlib import blake2b

import orjson

from proxy.conversation import Call, Event, Step, Turn
from proxy.detect.verdict import Verdict
from proxy.harnesses import CLEARED_RESULTS
from proxy.policy import Policy

__all__ = ["Assessment", "Mark", "Verdict", "assess", "call_key", "clip", "last_progress", "marks", "step_key"]


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def clip(text: str) -> str:
    return text if len(text) <= 4096 else f"{text[:2500]}\n[clipped {_digest(text)}]\n{text[-1400:]}"


def call_key(call: Call, policy: Policy) -> Hashable:
    try:
        arguments = orjson.dumps(orjson.loads(call.arguments), option=orjson.OPT_SORT_KEYS).decode()
    except (ValueError, TypeError):
        arguments = call.arguments
    return _digest(f"{call.name} {arguments}")


def step_key(step: Step, policy: Policy) -> Hashable | None:
    if step.result is None or step.result in CLEARED_RESULTS:
        return None
    return call_key(step.call, policy), clip(step.result)


@dataclass(frozen=True, slots=True)
class Mark:
    new: bool
    like: int | None


def marks(events: Sequence[Event], policy: Policy) -> list[Mark]:
    first: dict[Hashable, int] = {}
    found = []
    for index, step in enumerate(s for e in events if isinstance(e, Turn) for s in e.steps):
        key = step_key(step, policy)
        like = index if key is None else first.setdefault(key, index)
        found.append(Mark(key is not None and like == index, None if like == index else like))
    return found


def last_progress(events: Sequence[Event], policy: Policy) -> int:
    owners = [i for i, e in enumerate(events) if isinstance(e, Turn) for _ in e.steps]
    return max((i for i, mark in zip(owners, marks(events, policy), strict=True) if mark.new), default=-1)


class Assessment:
    def __init__(self, flagged: list[tuple[Step, Verdict]], policy: Policy) -> None:
        self._flagged = flagged
        self._policy = policy
        self.pattern = frozenset(token for _, verdict in flagged for token in verdict.pattern)
        self.doubt = 1.0 if flagged else 0.0

    def may_refuse(self, name: str, earlier: Sequence[Call]) -> bool:
        return any(step.call.name.startswith(name) for step, _ in self._flagged)

    def judge(self, call: Call, earlier: Sequence[Call]) -> Verdict | None:
        key = call_key(call, self._policy)
        return next((v for step, v in self._flagged if call_key(step.call, self._policy) == key), None)

    def judge_text(self, text: str) -> Verdict | None:
        return None


def assess(events: Sequence[Event], start: int, policy: Policy, allowed: frozenset[str] = frozenset()) -> Assessment:
    steps = [s for e in events[start:] if isinstance(e, Turn) for s in e.steps][-policy.repeat_window :]
    keys = [step_key(step, policy) for step in steps]
    counts = Counter(keys)
    flagged = []
    for call, (step, key) in {call_key(s.call, policy): (s, k) for s, k in zip(steps, keys, strict=True)}.items():
        if policy.detector == "off" or policy.exempts(step.call.name) or str(call) in allowed:
            continue
        if key is not None and counts[key] >= policy.max_repeats:
            same = tuple(s for s, k in zip(steps, keys, strict=True) if k == key)
            reason = f"The same call returned the same result {len(same)} times."
            flagged.append((step, Verdict("repeat", reason, same, step, frozenset({str(call)}))))
    return Assessment(flagged, policy)
