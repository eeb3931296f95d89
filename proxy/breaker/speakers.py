"""Who wrote a user message that no list knows, judged by where it stands and by what such messages led to before."""

import re
from collections import defaultdict
from enum import Enum, auto

from proxy.breaker import children
from proxy.config import harnesses
from proxy.config.policy import Policy
from proxy.conversation import Prompt
from proxy.detect import prompts

_DIGITS = re.compile(r"\d+")
# People do not type a text longer than this twice.
_TYPED = 120


class Speaker(Enum):
    PERSON = auto()
    HARNESS = auto()
    RETRY = auto()  # a framework that asks for a better reply
    CHILD = auto()  # another agent, whose refusal the harness hands on
    LEARNED = auto()  # the harness, we guess: the text has led straight back to a refusal before
    INTERRUPTER = auto()  # amid calls, and unlike a harness's habit: perhaps a person
    REMINDER = auto()  # amid calls, as after the turn before or in words that came before


def _shape(text: str) -> str:
    """A harness may number its rounds, or stamp them with the time."""
    return _DIGITS.sub("0", text)


class Speakers:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.saying = ""  # the latest unknown message since the last turn
        self._said = ("", "")  # likewise before the turn before last, and before the last turn
        self._futile: dict[str, set[str]] = defaultdict(set)  # texts that led straight back to a refusal, by shape
        self._routine: set[str] = set()  # the shapes of texts that came amid calls when nothing was wrong

    def of(self, prompt: Prompt, *, amid_calls: bool, after_calls: bool, refused: bool) -> Speaker:
        """`after_calls` says that the turn before last made calls too."""
        if prompts.is_hidden(prompt, self._policy):
            return Speaker.HARNESS
        text = prompts.own_text(prompt)
        if text.startswith(harnesses.RETRIES):
            return Speaker.RETRY
        # A person may quote the refusal that they answer.
        if not refused and children.is_stopped(text):
            return Speaker.CHILD
        self.saying = text = text if len(text) < 600 else text[:300] + text[-300:]
        if amid_calls:
            habit = (after_calls and self._said[1]) or _shape(text) in self._routine
            return Speaker.REMINDER if habit else Speaker.INTERRUPTER
        # A person's "try port 5433" differs from the last try only in its digits, too.
        futile = self._futile.get(_shape(text), ()) if refused else ()
        known = text in futile or len(futile) > (0 if len(text) > _TYPED else 2)
        return Speaker.LEARNED if known else Speaker.PERSON

    def turn_passed(self) -> None:
        self._said, self.saying = (self._said[1], self.saying), ""

    def was_routine(self) -> None:
        self._routine.add(_shape(self.saying))

    def led_back(self, text: str) -> None:
        self._futile[_shape(text)].add(text)

    def refused_after_text(self) -> None:
        """A harness that reads calls from text gives each turn the same automatic answer, and will a refusal too."""
        if _shape(self._said[0]) == _shape(self._said[1]):
            self.led_back(self._said[1])

    def progressed(self) -> None:
        """A person's "try again" that was once in vain must be heard at the next stop."""
        for shape in [shape for shape in self._futile if len(shape) <= _TYPED]:
            del self._futile[shape]
