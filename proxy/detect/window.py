"""The latest steps of a conversation, with the messages that bear on them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from propcache import cached_property

from proxy.config.policy import Policy
from proxy.conversation import IMAGE, Event, Prompt, Step
from proxy.detect import prompts
from proxy.detect.asked import Instruction, instructions_in, tallied
from proxy.detect.calls import CallFacts, Effect
from proxy.detect.exemptions import is_exempt
from proxy.detect.facts import StepFacts, masks_of, step_facts
from proxy.detect.noise import clip

# In characters: how far back a list of items is looked for, and how much of a message is read for requests.
_SEARCHED = 2_000_000
_READ = 20_000
# In a longer text, "wait until" more often describes the program to be written.
_BRIEF = 600
_STEP_COUNTER = re.compile(r"\b(?:step|round|turn|iteration):? [0-9]{1,6}", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Said:
    """What a user message is to the detector."""

    text: str
    hidden: bool
    summary: bool
    shown: str  # what counts as a result if the message follows one


def said(prompt: Prompt, policy: Policy) -> Said:
    return _said(tuple(map(clip, prompt.parts)), policy.hidden_turns, policy.summaries)


@lru_cache(maxsize=256)
def _said(parts: tuple[str, ...], hidden_turns: tuple[str, ...], summaries: tuple[str, ...]) -> Said:
    prompt, policy = Prompt(list(parts)), Policy.model_construct(hidden_turns=hidden_turns, summaries=summaries)
    text, hidden = clip(prompts.own_text(prompt)), prompts.is_hidden(prompt, policy)
    # A harness that cannot put a screenshot in a result sends it in a message of its own.
    shown = "".join(part for part in parts if part.startswith(IMAGE)) if hidden else text
    return Said(text, hidden, prompts.is_summary(prompt, policy), _STEP_COUNTER.sub("", shown))


class Window:
    """At most `size` steps, from `events[start]` on."""

    def __init__(
        self,
        events: Sequence[Event],
        start: int,
        size: int,
        policy: Policy,
        allowed: frozenset[str] = frozenset(),
        system: str = "",
    ) -> None:
        self.events, self.start, self.policy, self.allowed, self.system = events, start, policy, allowed, system
        self.steps: list[Step] = []
        self.turns: list[int] = []  # each step's event
        self._prompts: list[tuple[int, Prompt]] = []
        for index in range(len(events) - 1, max(start, len(events) - 3 * size) - 1, -1):
            if isinstance(event := events[index], Prompt):
                self._prompts.append((index, event))
            elif steps := event.steps[: -1 - size + len(self.steps) : -1]:
                self.steps += steps
                self.turns += [index] * len(steps)
                if len(self.steps) == size:
                    break
        self.steps.reverse()
        self.turns.reverse()
        masks = masks_of(policy)
        self.facts = [step_facts(step.call, step.result, masks) for step in self.steps]
        for at, shown in self._snapshots().items():
            self.facts[at] = step_facts(self.steps[at].call, f"{clip(self.steps[at].result or '')}\n{shown}", masks)
        for at in self._placeholders():
            self.facts[at] = StepFacts(-self.facts[at].serial, self.facts[at].call, None, False, False)

    def _snapshots(self) -> dict[int, str]:
        """The user messages that are part of a result, as a browser's snapshot after each click is, by their step."""
        if len(self._prompts) < 2:
            return {}
        last, after = {turn: at for at, turn in enumerate(self.turns)}, dict[int, str]()
        for index, prompt in reversed(self._prompts):
            at = last.get(index - 1 - isinstance(self.events[index - 1], Prompt))
            if at is not None and not (message := said(prompt, self.policy)).summary and message.shown:
                after[at] = after.get(at, "") + message.shown
        ends, followed = (Counter(self.steps[at].call.name for at in places) for places in (last.values(), after))
        return {
            at: text for at, text in after.items() if followed[(n := self.steps[at].call.name)] > max(1, ends[n] // 2)
        }

    def _placeholders(self) -> list[int]:
        """The steps whose results a harness has cleared, in whatever words.

        One text fills the oldest results and then gives way, where a loop's result would go on to the end.
        """
        templates = [one.result and (one.failed or one.result.template) for one in self.facts]
        found: list[int] = []
        for template in set(templates[:4]) - {None, True, *templates[-1:]}:
            places = [at for at, other in enumerate(templates) if other == template]
            if len(places) > 3 and 3 * len(places) > places[-1]:
                gap = max(after - before for before, after in pairwise(places))
                found += places if sum(one is not None for one in templates[places[-1] + 1 :]) >= gap else ()
        return found

    @cached_property
    def compactions(self) -> list[int]:
        """The events that are summaries."""
        return [index for index, prompt in self._prompts if said(prompt, self.policy).summary]

    @cached_property
    def task(self) -> list[Prompt]:
        """What was said since the last call before `start` and up to the first after it, and within the window."""
        begin = end = self.start
        while begin > max(0, self.start - 6) and not getattr(self.events[begin - 1], "steps", None):
            begin -= 1
        while end < min(len(self.events), self.start + 6) and not getattr(self.events[end], "steps", None):
            end += 1
        later = [prompt for index, prompt in self._prompts[:8] if index >= end]
        return [event for event in self.events[begin:end] if isinstance(event, Prompt)] + later

    def sources(self, at: int) -> Iterator[str]:
        """The texts before a step in which a list of items may stand, whole, with the likeliest first."""
        yield from (part[:_SEARCHED] for prompt in self.task for part in prompt.parts)
        yield self.system[:_SEARCHED]
        # A search's own hits are no list: each rewording finds its words there.
        family, room = self.facts[at].call.family, _SEARCHED
        own = {*[id(step) for step, one in zip(self.steps, self.facts, strict=True) if one.call.family == family][1:]}
        for index in range(self.turns[at] - 1, -1, -1):
            event = self.events[index]
            texts = event.parts if isinstance(event, Prompt) else [s.result for s in event.steps if id(s) not in own]
            for text in filter(None, texts):
                yield text[:room]
                if (room := room - len(text) - 200) <= 0:
                    return

    @cached_property
    def _instructions(self) -> list[tuple[Instruction, bool]]:
        """Each request, and whether it may be meant for a call that it does not name."""
        texts = [message.text for prompt in self.task if not (message := said(prompt, self.policy)).hidden]
        found = [(one, bool(one.runs) or len(text) <= _BRIEF) for text in texts for one in instructions_in(text)]
        found += [
            (one, False) for one in instructions_in(self.system[:_READ]) if one.runs or len(self.system) <= _BRIEF
        ]
        calls = {one.call.key: one.call for one in self.facts}.values()
        # The model's own "run 7 of 15" shows a request in any words.
        texts = [event.text for event in self.events[-6:] if not isinstance(event, Prompt)]
        found += [(one, True) for one in tallied(texts, self.policy.max_waits)]
        return [(one, loose and not any(map(one.names, calls))) for one, loose in found]

    def instructions(self, step: StepFacts) -> list[Instruction]:
        """What the user asked of this call. Nobody asks for reads of a missing file, except in a wait for it."""
        if step.failed and step.call.effect is Effect.LOOKS:
            return [one for one, _ in self._instructions if not one.runs and one.names(step.call)]
        return [one for one, loose in self._instructions if loose or one.names(step.call)]

    def permits(self, call: CallFacts) -> bool:
        """Whether a person has allowed the call."""
        return call.key in self.allowed or f"any {call.family}" in self.allowed

    def lets(self, at: int) -> bool:
        """Whether the step counts towards no rule."""
        this = self.facts[at]
        allowed = self.permits(this.call) or (this.result is not None and f"result {this.result.key}" in self.allowed)
        return allowed or is_exempt(self.steps[at].call, self.policy)
