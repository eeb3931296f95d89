"""Runs the rules on a history once, and then answers for each call of the reply."""

from collections.abc import Sequence
from functools import cached_property

from proxy.config.policy import Policy
from proxy.conversation import Call, Event, Prompt
from proxy.detect.alarm import LIMITS, Alarm
from proxy.detect.calls import CallPrint, Effect
from proxy.detect.exemptions import is_exempt
from proxy.detect.prints import call_print, lens_of
from proxy.detect.rules import PROGRESS, frequency, laps, plain, stall
from proxy.detect.rules.turns import Rounds
from proxy.detect.said import runs_announced, runs_asked
from proxy.detect.trail import LOOK_BACK, Trail, prompts_before
from proxy.detect.verdict import Verdict

_RECENT = 12


class Assessment:
    def __init__(
        self, events: Sequence[Event], start: int, policy: Policy, allowed: frozenset[str], system: str
    ) -> None:
        self._system = system
        self._events, self._start, self._policy, self._allowed = events, start, policy, allowed
        self._alarms: list[Alarm] = []
        self._rounds = Rounds(events, policy, allowed) if policy.detector == "progress" else None
        self._trail = trail = self._read()
        if policy.detector == "plain":
            self._alarms = list(plain.check(trail))
        elif policy.detector == "progress" and trail.steps:
            if any(this.waits for this in trail.prints[-4:]) and len(events) - start > LOOK_BACK:
                self._trail = self._read(waits=True)
            self._alarms = self._check()
            if self._alarms and (asked := runs_asked(self._trail.prompts, policy) or runs_announced(events, policy)):
                self._trail = self._read(asked, waits=True)
                self._alarms = self._check()

    def _read(self, asked: int = 0, waits: bool = False) -> Trail:
        policy, events = self._policy, self._events
        reach = LOOK_BACK + 3 * max(policy.max_repeats - 5, asked, 0) + 3 * policy.max_waits * waits
        if policy.detector != "progress":
            reach = 2 * max(policy.repeat_window, policy.max_repeats) if policy.detector == "plain" else 0
        for limit in policy.frequency.values():
            reach = max(reach, 2 * limit.window)
        begin = max(self._start, len(events) - reach)
        opening = [Prompt([self._system]), *prompts_before(events, self._start)]
        return Trail(events[begin:], policy, opening, self._allowed, asked)

    def _check(self) -> list[Alarm]:
        limits = LIMITS[self._policy.sensitivity]
        alarms = [alarm for rule in PROGRESS for alarm in rule(self._trail, limits)]
        if len(self._events) - self._start > LOOK_BACK:
            alarms += laps.check(self._events[self._start :], self._trail)
        return alarms

    @cached_property
    def _flagged(self) -> list[Verdict]:
        found: list[Verdict | None] = [alarm.verdict for alarm in self._alarms if alarm.armed]
        if self._policy.frequency:
            found += [frequency.judge(name, [], self._trail) for name in {step.call.name for step in self._trail.steps}]
        if self._rounds and (not self._trail.steps or isinstance(self._events[-1], Prompt) or self._start):
            found.append(self._rounds.verdict)
        return [verdict for verdict in found if verdict]

    @property
    def pattern(self) -> frozenset[str]:
        """Tokens for what is flagged now. Given back as `allowed`, they let it go on."""
        return frozenset(token for verdict in self._flagged for token in verdict.pattern)

    @cached_property
    def doubt(self) -> float:
        """From 0 for plain progress to 1 when a refusal is armed."""
        if self._flagged:
            return 1.0
        if self._policy.detector == "off":
            return 0.0
        recent = [this for this in self._trail.prints[-_RECENT:] if not self._trail.permits(this.call)]
        steps = [(this.call.gist, this.result.same) for this in recent if this.result]
        sour = max(len(steps) - len(set(steps)), sum(this.failed for this in recent)) / _RECENT
        stalled = stall.weigh(self._trail)[0] / LIMITS[self._policy.sensitivity].stall
        return round(min(0.95, max(0.8 * sour, stalled)), 2)

    def may_refuse(self, name: str, earlier: Sequence[Call]) -> bool:
        """Whether `judge` could refuse a call whose tool's name starts with `name`."""
        for alarm in self._alarms:
            if (alarm.armed or earlier) and (alarm.tools is None or any(t.startswith(name) for t in alarm.tools)):
                return True
        if not self._policy.frequency:
            return False
        before = [call.name for call in earlier]
        tools = {step.call.name for step in self._trail.steps}.union(before)
        return any(frequency.judge(tool, before, self._trail) for tool in tools if tool.startswith(name))

    def judge(self, call: Call, earlier: Sequence[Call]) -> Verdict | None:
        """The verdict on a finished call, after the `earlier` calls of the same reply."""
        if self._alarms:
            lens = lens_of(self._policy)
            called, before = call_print(call, lens), [call_print(other, lens) for other in earlier]
            for alarm in () if self._trail.permits(called) or is_exempt(call, self._policy) else self._alarms:
                named = alarm.tools is None or called.name in alarm.tools
                if named and alarm.continues(called, before) and not (alarm.yields and self._prepares(before)):
                    return alarm.verdict
        if self._policy.frequency:
            return frequency.judge(call.name, [other.name for other in earlier], self._trail)
        return None

    def _prepares(self, earlier: list[CallPrint]) -> bool:
        """Whether the reply first does something new, after which an old call may have another result."""
        known = {this.call.gist for this in self._trail.prints}
        return any(
            call.effect is not Effect.LOOKS
            and call.gist not in known
            and not any(alarm.continues(call, []) for alarm in self._alarms)
            for call in earlier
        )

    def judge_text(self, text: str) -> Verdict | None:
        """The verdict on a finished reply that has no structured call."""
        return self._rounds.judge(text) if self._rounds else None
