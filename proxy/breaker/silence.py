"""A runaway that vLLM keeps back from its stream shows only as silence.

Its parsers send nothing of an unfinished array, of hidden reasoning, or of the calls after the one that is allowed.
The clock starts only once a stream shows that generation has begun, so a queue or a long prefill never counts.
"""

from proxy.breaker.events import SetTimer, SilenceChecked
from proxy.breaker.gate import Gate
from proxy.breaker.request import Request
from proxy.detect.verdict import Verdict
from proxy.dialects import tools

# Once the one call that is allowed is whole, nothing more can be delivered, so there is little to wait for.
_AFTER_THE_CALL = 5.0


class Silence:
    def __init__(self, request: Request, gate: Gate) -> None:
        watched = gate.single and request.breaker.watcher("text")
        self._limit = (request.breaker.policy.max_silence_seconds or 0) if watched else 0
        self._period = min(self._limit / 4, 1)
        self._one_call = tools.allows_one_call(request.fields)
        self._gate, self._pieces, self._seconds = gate, gate.pieces, 0.0

    @property
    def timer(self) -> list[SetTimer]:
        return [SetTimer(SilenceChecked(), self._period)] if self._limit else []

    def check(self) -> Verdict | None:
        """Called each time that the timer runs out."""
        gate = self._gate
        silent = gate.pieces == self._pieces and gate.reading and not gate.finished
        self._pieces, self._seconds = gate.pieces, self._seconds + self._period if silent else 0
        if self._seconds < min(self._limit, _AFTER_THE_CALL):
            return None
        if self._one_call and gate.choice().calls() and gate.choice().has_whole_calls:
            return Verdict("copies", "The model went on generating after the one call that the request allows.")
        reason = f"The server generated for {self._limit:g} s, and sent none of it (max_silence_seconds)."
        return Verdict("runaway", reason) if self._seconds >= self._limit else None
