"""What a user message means to the detector: a result in disguise, a nudge, a schedule, or a request for repeats."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from proxy.config.policy import Policy
from proxy.conversation import IMAGE, Event, Prompt
from proxy.detect import languages, prompts
from proxy.detect.noise import clip

_MOST_REPEATS = 1000
# In a longer task, "every 5 seconds" more often describes the program to be written.
_BRIEF = 600
_NUMBERS = {"three": 3, "four": 4, "five": 5, "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10}
_NUMBERS |= {"eleven": 11, "twelve": 12, "dozen": 12, "thirteen": 13, "fourteen": 14, "fifteen": 15, "sixteen": 16}
_NUMBERS |= {"seventeen": 17, "eighteen": 18, "nineteen": 19}
# The tens stand for "twenty-five" and the like too.
_NUMBERS |= {"twenty": 29, "thirty": 39, "forty": 49, "fifty": 59, "hundred": 100}
_COUNT = "([0-9]{{1,5}}|{})".format("|".join(_NUMBERS))
_TIMES = re.compile(
    rf"(?<![a-z0-9_]){_COUNT}(?:[ -]?({languages.TIMES})"
    r"|(?:-\w{3,5})?(?:(?: [a-z-]{1,15}){0,2} (?:(times)|[a-z]{3,15}s)\b|x\b))"
)
_TENS = re.compile(rf"([{languages.DIGITS}]?)十([{languages.DIGITS}]?)|([{languages.DIGITS}])(?=[次回遍])")
_REPEATING = re.compile(
    r"\b(?:(?:re)?run|repeat|call|execute|send|press|click|roll|flip|draw|ping|(?:re)?try|sample|poll|measure|do|take"
    r"|collect|make|fire|generate|perform|scroll|advance)\b"
)
# "It failed 20 times" and "never call it 20 times" ask for nothing.
_NOT_ASKED = re.compile(r"\b(?:not|never|don't|only|[a-z]{2,20}(?<!e)ed|ran|fails|is|was|are|takes)\b")
_WATCH = re.compile(
    r"\b(?:poll|retry|monitor|watch|wait|roll|scroll|press|keep (?:check|poll|retry|press|click|refresh|ping)ing)"
    r"\b[^.\n]{0,80}?\buntil\b"
    r"|\b(?:every|each) (?:[0-9]{1,4}|few|couple of) ?(?:s|secs?|seconds|mins?|minutes)\b|" + languages.WATCH
)
_TALLY = re.compile(r"\b([0-9]{1,4}) ?(?:of|/) ?([0-9]{1,4})\b")
_TALLIED = 6  # events
_STEP_COUNTER = re.compile(r"\b(?:step|round|turn|iteration):? [0-9]{1,6}", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Said:
    text: str
    hidden: bool
    summary: bool
    shown: str  # what counts as a result if the message follows one


def said(prompt: Prompt, policy: Policy) -> Said:
    return _said(tuple(map(clip, prompt.parts)), policy.hidden_turns, policy.summaries)


@lru_cache(maxsize=256)
def _said(parts: tuple[str, ...], hidden_turns: tuple[str, ...], summaries: tuple[str, ...]) -> Said:
    prompt, policy = Prompt(list(parts)), _policy(hidden_turns, summaries)
    text, hidden = clip(prompts.own_text(prompt)), prompts.is_hidden(prompt, policy)
    # A harness that cannot put a screenshot in a result sends it in a message of its own.
    shown = "".join(part for part in parts if part.startswith(IMAGE)) if hidden else text
    return Said(text, hidden, prompts.is_summary(prompt, policy), _STEP_COUNTER.sub("", shown))


@lru_cache(maxsize=64)
def _policy(hidden_turns: tuple[str, ...], summaries: tuple[str, ...]) -> Policy:
    return Policy(hidden_turns=hidden_turns, summaries=summaries)


def runs_asked(messages: Iterable[Prompt], policy: Policy) -> int:
    """How many runs of one call these messages ask for, or 0."""
    texts = [message.text for prompt in messages if not (message := said(prompt, policy)).hidden]
    asked = [_asked(text) for text in texts]
    return max((max(count, policy.max_waits * watches) for count, watches in asked), default=0)


def runs_announced(events: Sequence[Event], policy: Policy) -> int:
    """The total that the model counts towards, as in "run 7 of 15", or 0. It shows a request in any words or place."""
    texts = [event.text for event in events[-_TALLIED:] if not isinstance(event, Prompt) and event.text]
    tallies = [(int(found[1]), int(found[2])) for text in texts if (found := _TALLY.search(text, 0, 200))]
    if len(tallies) < 2:
        return 0
    (before, total), (now, still) = tallies[-2:]
    return min(total + 1, policy.max_waits) if before < now <= total == still else 0


def _in_digits(found: re.Match[str]) -> str:
    tens, ones = (languages.DIGITS.find(digit) + 1 if digit else 0 for digit in (found[1], found[2] or found[3]))
    return str(ones if found[3] else 10 * max(tens, 1) + ones)


@lru_cache(maxsize=64)
def _asked(text: str) -> tuple[int, bool]:
    text, most = _TENS.sub(_in_digits, text.lower()), 0
    for found in _TIMES.finditer(text):
        clause = re.split(r"[.!?\n;:,]\s|\band\b|\bso\b", text[max(0, found.start() - 60) : found.start()])[-1]
        repeats = found[2] or found[3] or _REPEATING.search(" ".join(clause.split()[-4:]))
        if repeats and not _NOT_ASKED.search(" ".join(clause.split()[:4])):
            most = max(most, _NUMBERS.get(found[1]) or int(found[1]))
    # One more, for a trial run.
    return min(most + 1, _MOST_REPEATS) if most else 0, len(text) <= _BRIEF and bool(_WATCH.search(text))
