"""Writes the settings that would make an allow permanent."""

import glob
from collections.abc import Sequence
from typing import Any

import yaml

from proxy.admin.schema import Incident
from proxy.breaker.state import OPERATOR
from proxy.config.policy import Policy
from proxy.config.settings import Settings
from proxy.report.view import ConversationView, policy_of

_CAPS = {
    "call_cap": "max_calls",
    "step_cap": "max_steps",
    "lifetime_cap": "max_lifetime_calls",
    "token_cap": "max_generated_tokens",
    "time_cap": "max_minutes",
}


def settings_for(view: ConversationView, incidents: Sequence[Incident], settings: Settings) -> str | None:
    """None if no rule has flagged the conversation. `incidents` are its own, the latest first."""
    overview, flag = view.overview, view.flag
    policy, matched = policy_of(overview, settings)
    # A stop by hand is nothing to exempt, and does not hide the verdict before it.
    latest = next((one for one in incidents if one.rule != OPERATOR.rule), None)
    if flag and flag.rule != OPERATOR.rule and not (latest and latest.rule == flag.rule):
        found = _change(flag.rule, [glob.escape(tool) for tool in flag.tools if flag.pattern], policy)
    elif latest:
        tools = dict.fromkeys(glob.escape(call.name) for call in (*latest.calls, *latest.refused))
        # The limit on frequency counts a tool's calls whatever their arguments.
        whole_tools = latest.rule == "frequency" or "exemptions" not in latest.model_fields_set
        found = _change(latest.rule, [*tools] if whole_tools else latest.exemptions, policy)
    else:
        found = None
    if not found:
        return None
    change, effect = found
    # Only the first glob that matches counts, so a new one would never be read.
    document: dict[str, Any] = {"models": {matched or glob.escape(overview.model): change}}
    if overview.profile:
        document = {"profiles": {overview.profile: document}}
    return f"# {effect}\n{yaml.safe_dump(document, allow_unicode=True, width=1000)}"


def _change(rule: str, entries: list[str], policy: Policy) -> tuple[dict[str, Any], str] | None:
    if rule in _CAPS:
        return {_CAPS[rule]: "off"}, "Lifts this cap."
    if rule in ("runaway", "copies"):
        return {"runaway": False}, "No reply is cut for repeating itself."
    if rule == "turns":
        return {"detector": "plain"}, "Only exact repeats of a call are stopped."
    if rule == "judge":
        return {"judge": "off"}, "The judge does not read this model's conversations."
    if rule == "wait":
        return {"max_waits": 10 * policy.max_waits}, "Allows ten times as many waits."
    if not entries:
        return None
    effect = "Exempts only these calls."
    if not all("(" in entry for entry in entries):
        effect = "Exempts every call of the tool, whatever its arguments."
    elif any("*" in entry.replace("[*]", "") for entry in entries):
        effect = "Exempts the calls that match, where * stands for any text."
    # A list replaces the one under it, so it must name what is exempt already.
    return {"exempt_tools": list(dict.fromkeys([*policy.exempt_tools, *entries]))}, effect
