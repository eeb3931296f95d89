"""The recent steps, and what each one brought. This is where progress is defined; the rules only count."""

from bisect import bisect_left
from collections.abc import Sequence
from enum import IntEnum, auto
from functools import cached_property
from itertools import pairwise

from proxy.config.policy import Policy
from proxy.conversation import Call, Event, Prompt, Step
from proxy.detect.calls import CallPrint, Effect
from proxy.detect.exemptions import is_exempt
from proxy.detect.noise import clip
from proxy.detect.prints import Print, lens_of, step_print
from proxy.detect.results import SHORT, ResultPrint
from proxy.detect.said import said
from proxy.detect.trend import advances
from proxy.detect.variation import Variation

LOOK_BACK = 96  # events
# No rule needs more stale steps than this, and a loop that is only observed should not cost more and more.
_ENOUGH = 32


class Kind(IntEnum):
    MOVED = auto()  # something was done, or the same question got another answer
    LEARNED = auto()  # a look or a failure showed something new
    ITEM = auto()  # the next item of a batch, whatever its answer
    NEUTRAL = auto()  # no result, or a repeat with an excuse
    WAITED = auto()  # time passed, and nothing changed
    DRIFTED = auto()  # the same call; only numbers changed, and towards no end
    GUESSED = auto()  # another call and a known result, which may still have been of use
    FRUITLESS = auto()  # another call, and nothing new in its result
    REPEATED = auto()  # the same call and the same result


NEW = (Kind.MOVED, Kind.LEARNED, Kind.ITEM)
VARIED = (Kind.FRUITLESS, Kind.GUESSED)
STALE = (Kind.REPEATED, *VARIED)


def prompts_before(events: Sequence[Event], start: int) -> list[Prompt]:
    """What the user said between the last call before `start` and the first call after it."""
    begin = start
    while begin > max(0, start - 6) and not getattr(events[begin - 1], "steps", None):
        begin -= 1
    found = []
    for event in events[begin : start + 6]:
        if isinstance(event, Prompt):
            found.append(event)
        elif event.steps:
            break
    return found


class Trail:
    """Steps are judged on demand, as the last one settles most requests."""

    def __init__(
        self,
        events: Sequence[Event],
        policy: Policy,
        opening: Sequence[Prompt] = (),
        allowed: frozenset[str] = frozenset(),
        asked: int = 0,
    ) -> None:
        self.policy = policy
        self.allowed = allowed
        self._grants = bool(allowed or policy.exempt_tools)
        self.most_runs = max(asked, policy.max_repeats)
        # The limits assume 5 runs of a call. Repeats that the user granted count towards none of them.
        self.free = max(0, policy.max_repeats - 5, asked - 2)
        self.steps: list[Step] = []
        self.owners: list[int] = []  # each step's event
        self.summaries: list[int] = []  # the number of steps before each compaction
        self.prompts = list(opening)
        self._judged: dict[int, tuple[Kind, int | None]] = {}
        self._by_gist: dict[int, list[tuple[int, ResultPrint]]] = {}
        steps, owners = self.steps, self.owners
        after: dict[int, str] = {}
        for index, event in enumerate(events):
            if not isinstance(event, Prompt):
                for step in event.steps:
                    steps.append(step)
                    owners.append(index)
            elif steps:
                message = said(event, policy)
                if message.summary:
                    self.summaries.append(len(steps))
                elif owners[-1] >= index - 2 and isinstance(events[index - 1], Prompt) == (owners[-1] == index - 2):
                    after[len(steps) - 1] = after.get(len(steps) - 1, "") + message.shown
                self.prompts.append(event)
        lens = lens_of(policy)
        self.prints = [step_print(step.call, step.result, lens) for step in steps]
        for at in self._habitual([at for at, text in after.items() if text]) if after else ():
            self.prints[at] = step_print(steps[at].call, f"{clip(steps[at].result or '')}\n{after[at]}", lens)

    def _habitual(self, followed: list[int]) -> list[int]:
        """The steps after which a user message is part of the result, as a browser's snapshot after each click is."""
        turns = dict(zip(self.owners, (step.call.name for step in self.steps), strict=True))
        ends, names = list(turns.values()), [self.steps[at].call.name for at in followed]
        often = {name for name in set(names) if names.count(name) > max(1, ends.count(name) // 2)}
        return [at for at, name in zip(followed, names, strict=True) if name in often]

    def kind(self, at: int) -> Kind:
        return (self._judged.get(at) or self.judged(at))[0]

    def judged(self, at: int) -> tuple[Kind, int | None]:
        """What the step brought, and the earlier step that it is like."""
        if (found := self._judged.get(at)) is None:
            found = self._judged[at] = self._judge(at)
        return found

    def permits(self, call: CallPrint) -> bool:
        return (
            call.key in self.allowed
            or f"any {call.family}" in self.allowed
            or is_exempt(Call(call.name, ""), self.policy)
        )

    def lets(self, at: int) -> bool:
        """Whether the step counts towards no rule."""
        this = self.prints[at]
        return self.permits(this.call) or (this.result is not None and f"result {this.result.key}" in self.allowed)

    def _judge(self, at: int) -> tuple[Kind, int | None]:
        this = self.prints[at]
        if this.result is None:
            return Kind.NEUTRAL, None
        kind, like = self._compare(at, this.result)
        if kind in NEW:
            return kind, None
        if self._grants and self.lets(at):
            return Kind.NEUTRAL, like
        # A look after a sleep is part of the wait. A change is not.
        before = self.prints[max(0, at - 3) : at] if this.call.effect is not Effect.CHANGES else []
        waits = this.waits or any(p.call.pauses for p in before if p.waits)
        return Kind.WAITED if waits and kind is not Kind.FRUITLESS else kind, like

    def _twins(self, gist: int, first: int, at: int) -> list[tuple[int, ResultPrint]]:
        """The answered steps from `first` up to `at` that make the same call, in any spelling."""
        if (found := self._by_gist.get(gist)) is None:
            found = [(i, p.result) for i, p in enumerate(self.prints) if p.call.gist == gist and p.result]
            self._by_gist[gist] = found
        return found[bisect_left(found, (first,)) : bisect_left(found, (at,))]

    def _compare(self, at: int, result: ResultPrint) -> tuple[Kind, int | None]:
        call, waits = self.prints[at].call, self.prints[at].waits
        first = max(0, at - LOOK_BACK - 3 * self.free)
        earlier, twins = self.prints[first:at], self._twins(call.gist, first, at)
        if same := [twin for twin in twins if twin[1].same == result.same]:
            like, last = same[-1]
            # An error may count down what is left to fix.
            recounted = result.failed and last.key != result.key and self.prints[like].call.key == call.key
            if recounted and advances(call, [other for _, other in same] + [result], waits):
                return Kind.MOVED, None
            # A list may be one of flags, which leave a command's gist the same.
            respelt = not call.idle and not result.failed and all(self.prints[i].call.key != call.key for i, _ in same)
            if respelt and call.shell and Variation(call, earlier, self._texts).listed(result):
                return Kind.ITEM, None
            if like == twins[-1][0] and len(same) + 3 <= len(twins) and self._watches(twins, result):
                return Kind.WAITED, like
            return Kind.NEUTRAL if len(same) <= self.free else Kind.REPEATED, like
        if alike := [(i, r) for i, r in twins if r.shape == result.shape and _asks_same(self.prints[i].call, call)]:
            if advances(call, [other for _, other in alike] + [result], waits):
                return Kind.MOVED, None
            return Kind.NEUTRAL if len(alike) <= self.free else Kind.DRIFTED, alike[-1][0]
        asked_before = any(self.prints[i].call.key == call.key for i, _ in twins)
        # A tool that only takes a thought may count them, which is no news.
        if (result.failed or not call.muses or call.overwrites) and _has_news(result, earlier):
            only_shows = call.effect is Effect.LOOKS or (result.failed and not _edits_and_runs(call))
            return Kind.LEARNED if only_shows and not asked_before else Kind.MOVED, None
        if asked_before and not result.failed:
            return Kind.MOVED, None
        kind = self._without_news(at, result, earlier, bool(twins))
        return kind, None if kind in NEW else _shown_before(result, self.prints, first, at)

    def _watches(self, twins: list[tuple[int, ResultPrint]], result: ResultPrint) -> bool:
        """Whether a look is at something that was seen to change by itself, such as a build's log, and has paused."""
        if (
            self.prints[twins[-1][0]].call.effect is not Effect.LOOKS
            or result.failed
            or result.ended
            or not result.pieces
        ):
            return False
        seen: set[int] = set()
        for (before, _), (after, other) in pairwise(twins):
            if not all(p.call.effect is Effect.LOOKS for p in self.prints[before:after]):
                seen.clear()
            seen.add(other.same)
        return len(seen) >= 3

    def _without_news(self, at: int, result: ResultPrint, earlier: list[Print], twin: bool) -> Kind:
        """A new call whose result is already known: a silent success, an item of a batch, or a try that led nowhere."""
        call = self.prints[at].call
        if (call.pauses and call.idle) or call.listens:
            return Kind.WAITED
        if result.confirms and call.effect is Effect.CHANGES and (call.shell or call.target) and not call.muses:
            return Kind.MOVED
        step = Variation(call, earlier, self._texts)
        if step.reads_on(result):
            return Kind.ITEM
        if step.pages and not step.in_range and (call.effect is Effect.LOOKS or step.had_content(result)):
            return Kind.FRUITLESS
        if result.confirms or (call.muses and not result.failed):
            if call.muses:
                return Kind.GUESSED if step.rewords or step.counts else Kind.NEUTRAL
            return Kind.GUESSED if (step.rewords and call.tells) or step.misses else Kind.MOVED
        if twin:
            return Kind.FRUITLESS
        if step.is_item(result):
            return Kind.ITEM
        if (_edits_and_runs(call) and result.failed) or step.probes(result):
            return Kind.GUESSED
        if result.failed or (earlier and (last := earlier[-1].result) and last.key == result.key and not step.swaps):
            return Kind.FRUITLESS
        doubtful = call.effect is not Effect.LOOKS or step.first or (step.swaps and len(result.text) <= SHORT)
        return Kind.GUESSED if doubtful else Kind.FRUITLESS

    def is_item(self, at: int) -> bool:
        this = self.prints[at]
        step = Variation(this.call, self.prints[max(0, at - LOOK_BACK) : at], self._texts)
        return this.result is not None and step.is_item(this.result)

    @cached_property
    def _texts(self) -> list[str]:
        return [said(prompt, self.policy).text for prompt in self.prompts]

    @cached_property
    def latest(self) -> range:
        """The steps of the last turn that have a result, or lie between two that have."""
        end = len(self.prints)
        while end and self.prints[end - 1].result is None:
            end -= 1
        return range(self.owners.index(self.owners[end - 1]), end) if end else range(0)

    @cached_property
    def stretch(self) -> list[tuple[int, Kind]]:
        """The steps since something last moved, oldest first; none if the last turn brought something new."""
        if any(self.kind(at) in NEW for at in reversed(self.latest)):
            return []
        begin, stale = len(self.prints), 0
        while begin and stale < _ENOUGH and (kind := self.kind(begin - 1)) is not Kind.MOVED:
            begin, stale = begin - 1, stale + (kind in STALE)
        moved = begin - 1 if stale < _ENOUGH else -1
        kinds: dict[int, Kind] = {}
        for at in range(begin, len(self.prints)):
            kind, like = self.judged(at)
            if kind is Kind.REPEATED and like is not None:
                # Checking again after a change is work, and so is reading again, once, what a compaction erased.
                erased = kinds.get(like) is not Kind.NEUTRAL and any(like < cut <= at for cut in self.summaries)
                if like < moved or (erased and kinds.get(like) is not Kind.REPEATED):
                    kind = Kind.NEUTRAL
            kinds[at] = kind
        return list(kinds.items())


def _shown_before(result: ResultPrint, prints: list[Print], first: int, at: int) -> int | None:
    """The step before `at` that showed most of this result; of several, the last."""
    pieces, found, most = set(result.hashes), None, 0
    for index in range(at - 1, first - 1, -1):
        if other := prints[index].result:
            if other.pieces == result.pieces:
                return index
            if (shared := len(pieces.intersection(other.hashes))) > most:
                found, most = index, shared
                if most == len(pieces):
                    break
    return found


def _has_news(result: ResultPrint, earlier: list[Print]) -> bool:
    if not result.pieces:
        return False
    results = [p.result for p in earlier if p.result]
    if result.content in [other.content for other in results]:
        return False
    # Most results are mostly new, so one of two pieces usually settles it.
    packed = b"".join([other.pieces for other in results])
    if result.pieces[:8] not in packed or result.pieces[-8:] not in packed:
        return True
    left = set(result.hashes)
    for other in reversed(results):
        left.difference_update(other.hashes)
        if not left:
            return False
    return True


def _asks_same(one: CallPrint, other: CallPrint) -> bool:
    # Two edits in the same words may still differ in an operator.
    return one.key == other.key or (one.effect is not Effect.CHANGES and one.words == other.words)


def _edits_and_runs(call: CallPrint) -> bool:
    """Whether a failure may be that of a check, after an edit in the same command line that worked."""
    return call.shell and call.effect is Effect.CHANGES
