"""What a rule answers."""

from dataclasses import dataclass

from proxy.conversation import Step


@dataclass(frozen=True, slots=True)
class Verdict:
    rule: str
    # One sentence that a person can check against the transcript. It quotes no call or result: `steps` has those.
    reason: str
    # The stalled stretch, oldest first.
    steps: tuple[Step, ...] = ()
    # The step whose result shows best what kept coming back.
    example: Step | None = None
    # Tokens that, once allowed, let this pattern go on while other loops are still stopped.
    pattern: frozenset[str] = frozenset()
