"""A step's fingerprint, computed once: every request brings the whole history again."""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from sys import getsizeof
from threading import Lock

from proxy.config.harnesses import CLEARED_RESULTS
from proxy.config.policy import Policy
from proxy.conversation import Call
from proxy.detect.calls import CallPrint, Ignored, read_call
from proxy.detect.noise import LIMIT, clip
from proxy.detect.results import ResultPrint, read_result

# The settings that a fingerprint depends on.
Lens = tuple[Ignored, tuple[str, ...]]
# In bytes: the whole cache, an entry's small objects, and a word's.
_CAPACITY = 16_000_000
_OVERHEAD = 1600
_WORD = 60
# A longer text is kept as its hash, so that a few huge results do not crowd out other conversations.
_LONGEST = 16_000
_Kept = str | int | None


@dataclass(slots=True)
class Print:
    call: CallPrint
    result: ResultPrint | None
    failed: bool
    waits: bool


class _Cache:
    """Found by a few characters and confirmed by comparison, which is many times faster than hashing whole texts.

    The oldest entry goes first, as it is also the first to leave a conversation's look-back.
    """

    def __init__(self) -> None:
        self.entries: OrderedDict[Hashable, tuple[_Kept, _Kept, Lens, Print, int]] = OrderedDict()
        self.size = 0
        self._writing = Lock()  # large requests and the dashboard are read in threads

    def get(self, call: Call, result: str | None, lens: Lens) -> Print:
        arguments = call.arguments
        slot = (call.id, call.name, arguments[-40:], len(arguments), result and len(result), result and result[-24:])
        written = arguments if len(arguments) <= _LONGEST else hash(arguments)
        returned = result if not result or len(result) <= _LONGEST else hash(result)
        entry = self.entries.get(slot)
        if entry and entry[1] == returned and entry[0] == written and entry[2] == lens:
            return entry[3]
        this = _read(call, result, lens)
        size = _weigh(this, written, returned) + len(call.id) + len(call.name)
        with self._writing:
            if entry := self.entries.pop(slot, None):
                self.size -= entry[4]
            self.entries[slot] = (written, returned, lens, this, size)
            self.size += size
            while self.size > _CAPACITY:
                self.size -= self.entries.popitem(last=False)[1][4]
        return this


def _weigh(this: Print, written: _Kept, returned: _Kept) -> int:
    """About the bytes that an entry takes. A call's words and values are copies of parts of its arguments."""
    words, result = this.call.words, this.result
    arguments = getsizeof(written) if isinstance(written, str) else LIMIT
    size = _OVERHEAD + 2 * arguments + getsizeof(words) + _WORD * len(words) + getsizeof(returned)
    if result:
        size += len(result.pieces) + (0 if result.text is returned else getsizeof(result.text))
    return size


def lens_of(policy: Policy) -> Lens:
    return tuple(policy.ignore_arguments.items()), policy.volatile


# A call is read when it is judged, and again in the next request, with its result.
_read_call = lru_cache(maxsize=48)(read_call)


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
