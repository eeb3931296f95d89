"""One file a rule, all with one signature. The first that refuses a call names the stop."""

from proxy.detect.alarm import Rule
from proxy.detect.rules import bound, churn, failures, frequency, laps, plain, recheck, repeat, stall, turns, waiting

_PROGRESS = (repeat, waiting, stall, failures, recheck, churn, laps, bound, turns, frequency)
RULES: dict[str, list[Rule]] = {
    "progress": [rule.check for rule in _PROGRESS],
    "plain": [plain.check, frequency.check],
    "off": [frequency.check],
}
