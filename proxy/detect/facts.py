"""What is known of one step by itself. It is worked out once, as every request brings the whole history again."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from sys import getsizeof
from threading import Lock

from cachetools import FIFOCache

from proxy.config.harnesses import CLEARED_RESULTS
from proxy.config.policy import Policy
from proxy.conversation import Call
from proxy.detect.calls import CallFacts, Ignored, read_call
from proxy.detect.noise import clip
from proxy.detect.results import ResultFacts, read_result

# The settings that facts depend on: `ignore_arguments` and `volatile`.
Masks = tuple[Ignored, tuple[str, ...]]
# In bytes: the whole cache, an entry's small objects, and a word's.
_CAPACITY = 24_000_000
_OVERHEAD = 1800
_WORD = 60


@dataclass(slots=True)
class StepFacts:
    serial: int  # no two objects share one
    call: CallFacts
    result: ResultFacts | None
    failed: bool
    waits: bool


@dataclass(slots=True)
class Answered(StepFacts):
    result: ResultFacts


def _weigh(facts: StepFacts) -> int:
    """About the bytes that an entry takes. A call's words and values are copies of parts of its arguments."""
    call, result = facts.call, facts.result
    size = _OVERHEAD + 3 * len(call.wording) + getsizeof(call.words) + _WORD * len(call.words)
    return size + (len(result.wording) + getsizeof(result.text) if result else 0)


# The oldest entry goes first, as it is also the first to leave a conversation's window.
_cache: FIFOCache[Hashable, StepFacts] = FIFOCache(_CAPACITY, _weigh)
_writing = Lock()  # large requests and the dashboard are read in threads
_serials = count()
# A call is read when it is judged, and again in the next request, with its result.
_read_call = lru_cache(maxsize=48)(read_call)


def masks_of(policy: Policy) -> Masks:
    return tuple(policy.ignore_arguments.items()), policy.volatile


def call_facts(call: Call, masks: Masks) -> CallFacts:
    return _read_call(call.name[:200], clip(call.arguments), masks[0])


def step_facts(call: Call, result: str | None, masks: Masks) -> StepFacts:
    """A text keeps its hash, and most texts are the last request's. So this is quick, and holds on to no long one."""
    key = (hash(call.name), hash(call.arguments), None if result is None else hash(result), masks)
    try:
        return _cache[key]
    except KeyError:
        facts = _read(call_facts(call, masks), result, masks)
    with _writing:
        _cache[key] = facts
    return facts


def _read(call: CallFacts, raw: str | None, masks: Masks) -> StepFacts:
    if raw is None or raw.startswith(CLEARED_RESULTS):
        return StepFacts(next(_serials), call, None, False, call.pauses)
    result = read_result(clip(raw), call, masks[1])
    # Waiting for a job that does not exist is no wait.
    pauses = call.pauses and (call.shell or not result.absent)
    waits = pauses or result.running or (call.listens and not result.ended and not result.failed)
    return Answered(next(_serials), call, result, result.failed, waits)
