"""A step's fingerprint, computed once: every request brings the whole history again."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache

from proxy.conversation import Call
from proxy.detect.calls import CallPrint, Ignored, read_call
from proxy.detect.noise import clip
from proxy.detect.results import ResultPrint, read_result
from proxy.harnesses import CLEARED_RESULTS
from proxy.policy import Policy

# The settings that a fingerprint depends on.
Lens = tuple[Ignored, tuple[str, ...]]
# Characters in each of the cache's two generations, and what an entry is charged beside its text.
_CAPACITY = 16_000_000
_OVERHEAD = 3000


@dataclass(slots=True)
class Print:
    call: CallPrint
    result: ResultPrint | None
    failed: bool
    waits: bool


class _Cache:
    """Found by a few characters and confirmed by comparison, which is many times faster than hashing whole texts."""

    def __init__(self) -> None:
        self.young: dict[Hashable, tuple[str, str | None, Lens, Print]] = {}
        self.old = self.young.copy()
        self.size = 0

    def get(self, call: Call, result: str | None, lens: Lens) -> Print:
        arguments = call.arguments
        slot = (call.id, call.name, arguments[-40:], len(arguments), result and len(result), result and result[-24:])
        entry = young = self.young.get(slot)
        if entry is None:
            entry = self.old.get(slot)
        if entry is None or entry[1] != result or entry[0] != arguments or entry[2] != lens:
            entry = (arguments, result, lens, _read(call, result, lens))
        if entry is not young:
            if self.size > _CAPACITY:
                self.old, self.young, self.size = self.young, {}, 0
            self.young[slot] = entry
            self.size += len(call.id) + len(call.name) + len(arguments) + len(result or "") + _OVERHEAD
        return entry[3]


def lens_of(policy: Policy) -> Lens:
    return tuple(policy.ignore_arguments.items()), policy.volatile


# A call is read when it is judged, and again in the next request, with its result.
_read_call = lru_cache(maxsize=512)(read_call)


def call_print(call: Call, lens: Lens) -> CallPrint:
    return _read_call(call.name[:200], clip(call.arguments), lens[0])


def _read(call: Call, raw: str | None, lens: Lens) -> Print:
    called = call_print(call, lens)
    if raw is None or raw.startswith(CLEARED_RESULTS):
        return Print(called, None, False, called.pauses)
    result = read_result(clip(raw), called, lens[1])
    # Waiting for a job that does not exist is no wait.
    pauses = called.pauses and (called.shell or not result.absent)
    waits = pauses or result.running or (called.listens and not result.ended and not result.failed)
    return Print(called, result, result.failed, waits)


step_print = _Cache().get
