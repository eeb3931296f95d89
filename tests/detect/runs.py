"""Small invented runs, and a driver that asks the detector before each reply, as the proxy does."""

import hashlib
import json
import random

from proxy import detect
from proxy.config.policy import Policy
from proxy.conversation import Call, Prompt, Step, Turn
from proxy.detect import prompts

NAMES = [
    *("alder", "birch", "cedar", "dogwood", "elm", "fir", "ginkgo", "hazel", "ironwood", "juniper", "kapok", "larch"),
    *("maple", "nutmeg", "oak", "pine", "quince", "rowan", "spruce", "teak", "upas", "viburnum", "willow", "yew"),
    *("acacia", "banyan", "cypress", "ebony", "fig", "guava"),
]


def call(tool, /, **arguments):
    return Call(tool, json.dumps(arguments))


def did(tool, result, /, **arguments):
    return Turn("", [Step(call(tool, **arguments), result=result)])


def sh(command, result="", **more):
    return did("bash", result, command=command, **more)


def user(*parts):
    return Prompt(list(parts))


def says(text):
    return Turn(text, [])


def together(*turns):
    return Turn("", [step for turn in turns for step in turn.steps])


def each(make, items=30):
    """The events that `make` gives for each item, or for each number below `items`."""
    events = []
    for item in range(items) if isinstance(items, int) else items:
        made = make(item)
        events += made if isinstance(made, list) else [made]
    return events


def hexid(seed, length=12):
    return "7a" + hashlib.sha256(str(seed).encode()).hexdigest()[: length - 2]


def clock(seconds):
    return f"2031-05-04T{8 + seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}Z"


def prose(seed, words=8):
    return " ".join(random.Random(str(seed)).sample(NAMES, words))


def note(seed, words=8):
    """Prose with a word that no other note has."""
    return f"{prose(seed, words)} {''.join(random.Random(str(seed)).choices('aeiouklmnprst', k=7))}"


def source(name, lines=12):
    return "\n".join(f"{name}_{n} = grow('{prose((name, n), 3)}')" for n in range(lines))


def edit(path, seed):
    return did("edit", "Edit applied.", path=path, old=prose((seed, 0), 4), new=prose((seed, 1), 5))


def stop(events, allowed=frozenset(), system="", first=0, every=1, **settings):
    """How many calls or call-less replies went through before the first refusal, and its verdict.

    To save time, a test can ask only from the event `first` on, or at `every` few events.
    """
    policy, start, passed = Policy(**settings), 0, 0
    for at, event in enumerate(events):
        if isinstance(event, Prompt):
            ended = at and isinstance(events[at - 1], Turn) and not events[at - 1].steps
            start = at if ended and not prompts.is_hidden(event, policy) else start
            continue
        if at < first or at % every:
            passed += len(event.steps) or 1
            continue
        assessment = detect.assess(events[:at], start, policy, allowed, system)
        calls = [step.call for step in event.steps]
        for index, one in enumerate(calls):
            if verdict := assessment.judge(one, calls[:index]):
                assert assessment.may_refuse(one.name, calls[:index])
                assert assessment.may_refuse(one.name[:1], calls[:index])
                return passed, verdict
            passed += 1
        if not calls:
            if verdict := assessment.judge_text(event.text):
                return passed, verdict
            passed += 1
    return passed, None
