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
    """A cheap first look: whether half of the latest steps are repeats."""
    steps = [step for _, step in _backwards(events, max(len(events) - 24, 0), len(events))]
    fewest = min(policy.max_repeats - 1, 4) or 1

    def repeated(keys: Sequence[Hashable]) -> bool:
        return sum(keys[index] in keys[index + 1 :] for index in range(min(2 * fewest, len(keys)))) >= fewest

    alike = repeated([step.call.arguments for step in steps]) or repeated([step.result for step in steps])
    return alike and repeated([detect.call_key(step.call, policy) for step in steps])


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
