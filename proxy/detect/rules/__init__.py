"""One file a rule. Those in `PROGRESS` take the trail and the limits; the first that refuses a call names the stop."""

from proxy.detect.rules import churn, drift, failures, recheck, repeat, stall, waiting

PROGRESS = (repeat.check, waiting.check, stall.check, failures.check, recheck.check, churn.check, drift.check)
