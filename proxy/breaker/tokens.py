"""The tokens that one reply has cost, over all its asks."""

from proxy.breaker.events import RecordUsage
from proxy.breaker.gate import Gate
from proxy.dialects import usage
from proxy.dialects.protocol import Json

_BYTES_PER_TOKEN = 4


class Tokens:
    def __init__(self) -> None:
        self.discarded = RecordUsage(0, 0)  # the sum of the asks before this one
        self._earlier_counts: Json | None = None  # which stay the reply's usage until a later ask brings its own

    def count(self, gate: Gate) -> RecordUsage:
        given = {} if (counts := gate.codec.usage) is self._earlier_counts else counts
        generated = usage.generated(given) if gate.finished else 0
        generated = generated or sum(choice.size for choice in gate.choices.values()) // _BYTES_PER_TOKEN
        return RecordUsage(usage.total(given), self.discarded.generated + generated)

    def discard(self, gate: Gate) -> None:
        spent = self.count(gate)
        self.discarded = RecordUsage(self.discarded.context + spent.context, spent.generated)
        self._earlier_counts = gate.codec.usage
