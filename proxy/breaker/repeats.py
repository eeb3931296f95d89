"""Finds the exact repeats at the end of a run of events. Only these can be left out with nothing lost."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from proxy import detect
from proxy.config.policy import Policy
from proxy.conversation import Event, Step, Turn


@dataclass
class Stretch:
    start: int  # the index of its first event
    groups: list[list[Step]]  # the steps that are alike, oldest first


def _backwards(events: Sequence[Event], start: int, end: int) -> Iterator[tuple[int, Step]]:
    for index in range(end - 1, start - 1, -1):
        if isinstance(turn := events[index], Turn):
            yield from ((index, step) for step in reversed(turn.steps))


def likely(events: Sequence[Event], policy: Policy) -> bool:
    """A cheap first look: whether the events end in repeats, and half of the latest calls are made again."""
    steps = [step for event in events if isinstance(event, Turn) for step in event.steps]
    # The last may have been interrupted.
    calls, results = [step.call.arguments for step in steps[:-1]], {step.result for step in steps[-4:-1]}
    fewest = min(policy.max_repeats - 1, 4)
    if len(calls) < min(fewest, 3) or (len(results) > 1 and any(calls.count(call) == 1 for call in calls[-3:])):
        return False
    keys = [detect.call_key(step.call, policy) for step in steps[:-25:-1]]
    return sum(key in keys[at + 1 :] for at, key in enumerate(keys[: 2 * fewest or 2])) >= (fewest or 1)


def stretch(events: Sequence[Event], start: int, end: int, policy: Policy) -> Stretch:
    """The steps before `end` that only repeat earlier ones, with the first of each if it stands right before them."""
    walked: list[tuple[int, Step, Hashable | None]] = []
    earliest: dict[Hashable, int] = {}
    unseen = 0
    for index, step in _backwards(events, start, end):
        key = None if detect.is_exempt(step.call, policy) else detect.step_key(step, policy)
        unseen = 0 if key is not None and key in earliest else unseen + 1
        if unseen > policy.repeat_window:
            break
        earliest[key] = len(walked)
        walked.append((index, step, key))

    groups: dict[Hashable, list[Step]] = {}
    found, settled = Stretch(end, []), False
    for position, (index, step, key) in enumerate(walked):
        if key is None or (position == 0 and earliest[key] == 0):
            continue  # unknown, or the call that was interrupted
        if key not in groups and (settled or earliest[key] == position):
            break
        # Past a step that was new, only the first runs of what followed still belong to the stretch.
        settled |= earliest[key] == position
        groups.setdefault(key, []).append(step)
        found.start = index
    found.groups = [steps[::-1] for steps in groups.values() if len(steps) > 1]
    return found
