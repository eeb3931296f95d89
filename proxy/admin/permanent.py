"""Writes the settings that would make an allow permanent."""

import glob
from typing import Any

import yaml

from proxy.admin.conversations import Entry
from proxy.config.policy import Policy
from proxy.config.settings import Settings
from proxy.memory.records import Flag

_CAPS = {"call_cap": "max_calls", "step_cap": "max_steps", "lifetime_cap": "max_lifetime_calls"}
_CAPS |= {"token_cap": "max_generated_tokens", "time_cap": "max_minutes"}


def settings_for(entry: Entry, settings: Settings) -> str | None:
    """None if no rule has flagged the conversation."""
    card = entry.card
    policy, matched = entry.policy(settings)
    if not (flag := entry.remembered.flag) or not (found := _change(flag, policy)):
        return None
    change, effect = found
    # Only the first glob that matches counts, so a new one would never be read.
    document: dict[str, Any] = {"models": {matched or glob.escape(card.model): change}}
    if card.profile:
        document = {"profiles": {card.profile: document}}
    return f"# {effect}\n{yaml.safe_dump(document, allow_unicode=True)}"


def _change(flag: Flag, policy: Policy) -> tuple[dict[str, Any], str] | None:
    if flag.rule in _CAPS:
        return {_CAPS[flag.rule]: "off"}, "Lifts this cap."
    if flag.rule in ("runaway", "copies"):
        return {"runaway": False}, "No reply is cut for repeating itself."
    if flag.rule == "turns":
        return {"detector": "plain"}, "Only exact repeats of a call are stopped."
    if flag.rule == "judge":
        return {"judge": "off"}, "The judge does not read this model's conversations."
    if flag.rule == "wait":
        return {"max_waits": 10 * policy.max_waits}, "Allows ten times as many waits."
    if not flag.tools or not flag.pattern:  # an order, and no rule's verdict
        return None
    # A list replaces the one under it, so it must name the tools that are exempt already.
    tools = list(dict.fromkeys([*policy.exempt_tools, *map(glob.escape, flag.tools)]))
    gentler = " To only give it more runs, raise max_repeats." if flag.rule == "repeat" else ""
    return {"exempt_tools": tools}, f"Exempts every call of the tool, whatever its arguments.{gentler}"
