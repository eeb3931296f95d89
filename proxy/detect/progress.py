"""What each step brought. This is where progress is defined; the rules only count.

A step has to show that it brought something new: in its result, in what it changed, or as the next item of a list.
"""

from collections.abc import Iterator
from enum import IntEnum, auto

from propcache import cached_property

from proxy.detect.batches import Variation
from proxy.detect.calls import Effect
from proxy.detect.facts import Answered
from proxy.detect.news import News, news
from proxy.detect.noise import clip
from proxy.detect.pairs import WORD, count_new
from proxy.detect.results import SHORT
from proxy.detect.window import Window

# In steps: how many a window holds, and how many of those before a step it is compared with.
WINDOW = 96
_PAST = 72
# No rule needs more stale steps than this, and a loop that is only observed should not cost more and more.
_ENOUGH = 32
# New pairs of words that make a call a piece of work; a short call needs fewer.
_WORK = 7
_SLEEP = 12  # words


class Outcome(IntEnum):
    CHANGED = auto()  # something was done, or the same question got another answer
    LEARNED = auto()  # a look or a failure showed something new
    ITEM = auto()  # the next item of a batch, whatever its answer
    EXCUSED = auto()  # no result, or a repeat that was asked for or has a reason
    WAITED = auto()  # time passed, and nothing changed
    TRIED = auto()  # another action, with nothing to show for it
    DRIFTED = auto()  # only an id, a counter or a few words changed
    GUESSED = auto()  # another call and a known result, which may still have been of use
    FRUITLESS = auto()  # another call, and nothing new in its result
    REPEATED = auto()  # the same call and the same result


NEW = (Outcome.CHANGED, Outcome.LEARNED, Outcome.ITEM)
VARIED = (Outcome.FRUITLESS, Outcome.GUESSED)
# These surely brought nothing, so a few of them are enough for a stop.
STALE = (Outcome.REPEATED, *VARIED)
# After these, an old call may have another result.
ACTIONS = (Outcome.CHANGED, Outcome.TRIED)


class Progress(Window):
    """A window whose steps are judged on demand, as the last few settle most requests."""

    @cached_property
    def _judged(self) -> dict[int, tuple[Outcome, int | None]]:
        return {}

    def outcome(self, at: int) -> Outcome:
        return self.judged(at)[0]

    def judged(self, at: int) -> tuple[Outcome, int | None]:
        """What the step brought, and the earlier step that it repeats."""
        if (found := self._judged.get(at)) is None:
            found = self._judged[at] = self._judge(at)
        return found

    def likeness(self, at: int) -> int | None:
        """The earlier step that this one repeats, or else the last that had its result."""
        outcome, like = self.judged(at)
        if like is not None or outcome in NEW or not (result := self.facts[at].result):
            return like
        earlier = ((i, self.facts[i].result) for i in range(at - 1, max(at - _PAST, -1), -1))
        return next((i for i, other in earlier if other and other.template == result.template), None)

    def most_runs(self, at: int) -> int:
        """How often the step's call may bring the same result."""
        return max([self.policy.max_repeats, *(one.runs for one in self.instructions(self.facts[at]))])

    def spare_runs(self, at: int) -> int:
        """The thresholds assume 5 runs of a call. Repeats that the user granted count towards none of them."""
        return max([0, self.policy.max_repeats - 5, *(one.runs - 2 for one in self.instructions(self.facts[at]))])

    def _judge(self, at: int) -> tuple[Outcome, int | None]:
        this = self.facts[at]
        if not isinstance(this, Answered):
            return Outcome.EXCUSED, None
        twins = [(i, one) for i, one in self._by_gist.get(this.call.gist, ()) if i < at]
        same = [i for i, one in twins if one.result.same == this.result.same]
        outcome = self._again(at, this, twins, same) if same else self._afresh(at, this, twins)
        if outcome in NEW:
            return outcome, None
        like = same[-1] if same else None
        if self.lets(at) or 0 < len(same or twins) <= self.spare_runs(at):
            return Outcome.EXCUSED, like
        # A look after a sleep is part of the wait. A change is not.
        before = self.facts[max(0, at - 3) : at] if this.call.effect is not Effect.CHANGES else []
        # Nor are ever new commands, though they hold a sleep or show something that is waiting.
        brief = this.call.length <= _SLEEP and (this.call.pauses or not this.call.shell)
        waits = this.waits and (bool(twins) or brief)
        waits = waits or any(one.waits and one.call.pauses and one.call.length <= _SLEEP for one in before)
        waits = waits or (bool(twins) and any(not one.runs for one in self.instructions(this)))
        return Outcome.WAITED if waits and outcome is not Outcome.FRUITLESS else outcome, like

    @cached_property
    def _by_gist(self) -> dict[int, list[tuple[int, Answered]]]:
        """The answered steps that make the same call, in any spelling."""
        found: dict[int, list[tuple[int, Answered]]] = {}
        for at, one in enumerate(self.facts):
            if isinstance(one, Answered):
                found.setdefault(one.call.gist, []).append((at, one))
        return found

    def _news(self, at: int) -> News:
        first = max(0, at - _PAST)
        return news(self.facts[first : at + 1], self.steps[first : at + 1])

    def _again(self, at: int, this: Answered, twins: list[tuple[int, Answered]], same: list[int]) -> Outcome:
        """A call that was made before, with the result that it had then."""
        call, last = this.call, self.facts[same[-1]]
        # An error may count down what is left to fix.
        if last.result and last.result.key != this.result.key and this.failed and self._news(at) is News.REAL:
            return Outcome.CHANGED
        # A list may be one of flags, which leave a command's gist the same.
        respelt = call.shell and not call.idle and not this.failed and last.call.key != call.key
        if respelt and Variation(this, self.facts[:at]).listed(self.sources(at)):
            return Outcome.ITEM
        # A look at something that was seen to change by itself, such as a build's log, and has paused.
        if same[-1] == twins[-1][0] and len(same) + 2 < len(twins) and not (this.failed or this.result.ended):
            seen = [i for i, _ in twins if i <= same[0]][-3:]
            unaided = all(one.call.effect is Effect.LOOKS for one in self.facts[seen[0] : at + 1])
            if unaided and any(self._news(i) is News.REAL for i in seen[1:]):
                return Outcome.WAITED
        return Outcome.REPEATED

    def _afresh(self, at: int, this: Answered, twins: list[tuple[int, Answered]]) -> Outcome:
        """A new call, or an old one with another result."""
        call, result = this.call, this.result
        asked_before = any(one.call.key == call.key for _, one in twins)
        # A tool that only takes a thought may count them, which is no news.
        found = News.NONE if call.muses and not result.failed else self._news(at)
        edits = call.shell and call.effect is Effect.CHANGES  # then a failure may be that of a check after the edit
        only_shows = call.effect is Effect.LOOKS or (result.failed and not edits)
        if found is News.REAL:
            return Outcome.LEARNED if only_shows and not asked_before else Outcome.CHANGED
        if asked_before:
            if found is News.LITTLE:
                return Outcome.DRIFTED
            return Outcome.FRUITLESS if result.failed else Outcome.TRIED
        if (call.pauses and (call.idle or call.length <= 2)) or call.listens:
            return Outcome.WAITED
        step = Variation(this, self.facts[max(0, at - _PAST) : at])
        if call.muses and not result.failed:
            return Outcome.EXCUSED if self._is_work(this, step) else Outcome.GUESSED
        if not call.idle:
            if self._is_change(this, step, found) or (
                not only_shows and found is News.LITTLE and self._is_work(this, step)
            ):
                return Outcome.CHANGED
            if self._is_item(at, this, step):
                return Outcome.CHANGED if result.confirms else Outcome.ITEM
        if result.confirms or (found is News.LITTLE and not only_shows):
            return Outcome.TRIED
        if found is News.LITTLE and not result.failed and not result.declines:
            return Outcome.DRIFTED
        return self._in_vain(at, this, step, bool(twins), edits or (found is News.LITTLE and this.call.length > _SLEEP))

    def _is_work(self, this: Answered, step: Variation) -> bool:
        """Whether the call itself says much that the earlier ones of its kind did not."""
        needed = min(_WORK, max(3, this.call.length / 2))
        known = b"".join([one.call.wording for one in step.kin])
        return len(step.added) != 1 and count_new(this.call.wording, known, needed) >= needed

    def _is_change(self, this: Answered, step: Variation, found: News) -> bool:
        """Whether a confirmed call did something new, though the confirmation is the usual one."""
        call, result = this.call, this.result
        if not result.confirms:
            return False
        if call.effect is Effect.CHANGES:
            marked = step.swaps and len(step.added) <= 2 and not step.added.isdisjoint(WORD.findall(result.text))
            redone = call.overwrites and any(one.call.target == call.target for one in step.kin)
            if not (redone or (marked and (step.counts or not call.target)) or (not call.target and step.rewords())):
                return True
        return self._is_work(this, step)

    def _is_item(self, at: int, this: Answered, step: Variation) -> bool:
        """Whether the call takes the next item of a batch, so that any answer about that item is news."""
        call, result = this.call, this.result
        if not step.kin or (call.target and not call.shell and call.target == step.kin[-1].call.target):
            return False  # another try at one file, whatever words it takes from that file
        absent = result.absent and not step.blames_another_value(result.text)
        raw = clip(self.steps[at].result or "")  # the item may be an id, which is noise elsewhere
        if result.failed and not absent and not any(len(word) > 2 and word in raw for word in step.added):
            return False
        texts = [self.system, *(prompt.text for prompt in self.task)]
        totals = not result.failed and not call.pages and (result.confirms or not call.shell)
        if step.in_range(texts[1:], totals) or step.in_range(texts[:1] if len(self.system) < 2000 else (), False):
            return True
        # A cursor that brings the same records again leads nowhere. An empty page may be part of a scan.
        follows = not result.failed and (result.blank or not result.lists)
        return (follows and step.handed(self.steps[max(0, at - _PAST) : at])) or step.listed(self.sources(at))

    def _in_vain(self, at: int, this: Answered, step: Variation, twin: bool, edits: bool) -> Outcome:
        """How surely a new call with a known result brought nothing."""
        call, result = this.call, this.result
        if result.failed and not twin:
            # Either can go on for a while: a search for the field at fault, or a batch that has met a rate limit.
            worked = call.effect is not Effect.LOOKS and sum(not one.failed for one in step.kin) > 4
            if step.narrows() or (worked and not call.shell and not call.target):
                return Outcome.TRIED
        if twin or (step.counts and call.pages):
            return Outcome.GUESSED if len(result.text) > SHORT and not twin else Outcome.FRUITLESS
        if step.counts and not result.failed and len(result.text) <= SHORT and not call.idle:
            return Outcome.DRIFTED
        # That something is not there can be what a look was to find out.
        probes = call.effect is Effect.LOOKS and bool(step.unused) and not step.counts
        unrelated = step.unused == step.added and 2 * len(step.added) >= len(call.words)
        if (edits and result.failed) or (
            probes and (result.absent or (unrelated and not result.failed and len(result.text) <= SHORT // 2))
        ):
            return Outcome.GUESSED
        last = self.facts[at - 1].result if at else None
        if result.failed or (last and last.key == result.key and not step.swaps):
            return Outcome.FRUITLESS
        doubtful = call.effect is not Effect.LOOKS or not step.kin or (step.swaps and len(result.text) <= SHORT)
        return Outcome.GUESSED if doubtful else Outcome.FRUITLESS

    @cached_property
    def latest(self) -> range:
        """The steps of the last turn that have a result, or lie between two that have."""
        end = len(self.facts)
        while end and self.facts[end - 1].result is None:
            end -= 1
        return range(self.turns.index(self.turns[end - 1]), end) if end else range(0)

    @cached_property
    def stuck(self) -> bool:
        """Whether the last turn brought nothing new."""
        return bool(self.latest) and not any(self.outcome(at) in NEW for at in reversed(self.latest))

    def backwards(self, actions: tuple[Outcome, ...]) -> Iterator[tuple[int, Outcome]]:
        """The steps, latest first. A call is excused its first rerun after one of `actions`, or after a compaction."""
        for at in reversed(range(len(self.facts))):
            outcome, like = self.judged(at)
            if outcome is Outcome.REPEATED and like is not None:
                erased = any(self.turns[like] < cut < self.turns[at] for cut in self.compactions)
                if (erased and self.outcome(like) in NEW) or any(
                    self.outcome(i) in actions for i in range(at - 1, like, -1)
                ):
                    outcome = Outcome.EXCUSED
            yield at, outcome

    @cached_property
    def stretch(self) -> list[tuple[int, Outcome]]:
        """The steps since the last action, oldest first; none if the last turn brought something new."""
        found: list[tuple[int, Outcome]] = []
        stale = 0
        for at, outcome in self.backwards(ACTIONS) if self.stuck else ():
            if outcome in ACTIONS or (stale := stale + (outcome in STALE)) > _ENOUGH:
                break
            found.append((at, outcome))
        return found[::-1]
