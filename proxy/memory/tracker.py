"""Writes down one request: its link, by which the next is known, and its conversation's overview."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from proxy.breaker import retries
from proxy.breaker.breaker import Orders
from proxy.conversation import Event, Prompt, Turn
from proxy.conversation.masking import excerpt, mask
from proxy.conversation.notes import refusal_in
from proxy.conversation.text import digest, one_line
from proxy.detect import prompts
from proxy.detect.verdict import Verdict
from proxy.memory import folded, index, records, resumption, stopped, transcript
from proxy.memory.chain import Found, Relation
from proxy.memory.recall import Recalled
from proxy.memory.records import Flag, Judgement, Overview, ReplyKind
from proxy.memory.request import KeyedRequest, signature
from proxy.memory.service import Memory, Stop

LEASE_SECONDS = 15  # for which a reply counts as in flight, unless it is renewed
# Verdicts this many turns apart are about one loop: whatever they flag, or if they flag the same pattern.
_ADJACENT, _NEAR = 2, 30
_TASK_START, _TASK_END = 1400, 600
# Where call ids do not change, a sliding window over a loop sends the same request again and again, as sampling does.
_MOST_SAMPLES = 20


class Tracker:
    """Making one takes a while for a large history, and writes nothing."""

    def __init__(self, memory: Memory, request: KeyedRequest, recalled: Recalled, most_listed: int) -> None:
        self._memory, self._store, self._most_listed = memory, memory.store, most_listed
        self.request, self.aside = request, recalled.aside
        self._found = found = recalled.found
        resumed = resumption.resume(request, recalled)
        link = self.link = resumed.link
        self.breaker, self._new = resumed.breaker, resumed.new
        self.overview = Overview(link, started=link.began)
        if found and found.overview:
            self.overview = replace(found.overview, link=link, recovered=False, failure="")
        self._spent = (link.carried.tally.tokens, self.overview.all_tokens)  # before this request
        self._announced, self._page = False, b""
        self._unshown: Sequence[Event] = self.breaker.state.events

    def work_ahead(self) -> None:
        """For a large request, in its thread: what is otherwise done on the event loop, once the model is busy."""
        self._page = transcript.page_of(self._new)
        if self.breaker.active and not self.breaker.barred:
            self.overview.doubt = self.breaker.assessment.doubt

    @contextlib.contextmanager
    def in_flight(self, stop: Stop) -> Iterator[None]:
        """Meanwhile, an order to stop the conversation calls `stop`, whichever proxy took it."""
        id, heard, orders = self.overview.id, self.overview.heard, self.breaker.orders

        def obey(found: Orders) -> None:
            if verdict := found.stop(heard):
                stop(verdict)

        self._memory.in_flight[stop] = id
        try:
            with (
                self._store.watching(records.orders_key(id), lambda raw: obey(records.loads(Orders, raw))),
                self._store.watching(
                    records.judgement_key(id), lambda raw: obey(records.loads(Judgement, raw).added_to(orders))
                ),
            ):
                yield
        finally:
            del self._memory.in_flight[stop]

    def announce(self) -> None:
        """Note that a reply is in flight, for `LEASE_SECONDS` from now."""
        if not self.aside and not self.link.outcome:
            self._describe()
            self.overview.busy_until = time.time() + LEASE_SECONDS
            self._show()

    def _describe(self) -> None:
        """The work that can wait until the model is busy."""
        if self._announced:
            return
        self._announced = True
        request, link, overview, breaker = self.request, self.link, self.overview, self.breaker
        if found := self._found:
            self._move_on(found)
        link.pages = transcript.add(self._store, link.pages, self._page or transcript.page_of(self._new))
        link.keys = [request.retry_key(link.shape.whole)]  # should an order pin it as it is now
        spoken = (event for event in reversed(self._new) if isinstance(event, Prompt))
        if last := next((prompt for prompt in spoken if not prompts.is_hidden(prompt, request.policy)), None):
            link.carried.said = digest(prompts.own_text(last))
        caller = request.caller
        overview.model, overview.api, overview.harness = caller.model, caller.api, caller.harness
        overview.session, overview.parent_session = caller.session, caller.parent_session
        overview.profile = caller.profile
        if not overview.task and request.spoken:
            overview.task = _task(prompts.own_text(request.spoken[0]))
        barred = breaker.barred is not None
        overview.state = "open" if barred else "closed" if breaker.active else "off"
        if overview.state == "closed" and breaker.state.person is not None and breaker.assessment.pattern:
            overview.state = "half-open"
        if not barred:
            overview.doubt = breaker.assessment.doubt if breaker.active else 0
            overview.pattern = sorted(breaker.assessment.pattern) if breaker.active else []

    def _move_on(self, found: Found) -> None:
        store, last = self._store, found.link
        if found.forks:
            return
        if found.relation is Relation.RESENDS:
            store.delist(self.request.retry_key(last.shape.whole), last.id)  # its reply may yet be followed
        else:
            index.retire(store, last)
            if last.parent:
                index.forget(store, last.parent, last.parent_keys)
        if last.mentions:
            store.delete(folded.text_key(last.id))

    def flag(self, verdict: Verdict, action: str) -> bool:
        """Note a verdict. Returns whether it is news, and not a retry or the same loop going on."""
        if not self.aside:
            self._describe()
        overview, carried = self.overview, self.link.carried
        tally, before = carried.tally, carried.flag
        pattern = verdict.pattern | ({"runaway"} if verdict.rule in ("runaway", "copies") else set())
        tools = sorted({step.call.name[:200] for step in verdict.steps})
        carried.flag = Flag(verdict.rule, verdict.reason, action, tally.age, tally.heard, sorted(pattern), tools)
        overview.pattern, overview.doubt = sorted(pattern.union(overview.pattern)), 1
        overview.recovered = action == "recovered"
        if before is None or (before.action, before.heard) != (action, tally.heard):
            return True
        ended = action == "recovered" or pattern.isdisjoint(before.pattern)
        return abs(tally.age - before.age) > (_ADJACENT if ended else _NEAR)

    def recovering(self, point: str) -> None:
        if point not in self.link.carried.recoveries:
            self.link.carried.recoveries.append(point)

    def used(self, context: int, generated: int) -> bool:
        """Replaces the earlier count of this request's tokens. Returns whether anything changed."""
        tally, overview = self.link.carried.tally, self.overview
        counts = (self._spent[0] + generated, self._spent[1] + (context or generated))
        changed = counts != (tally.tokens, overview.all_tokens)
        # The breaker keeps its own tally, as a reply is not refused for the tokens that it takes itself.
        self.link.carried.tally = replace(tally, tokens=counts[0])
        overview.all_tokens, overview.tokens = counts[1], context or overview.tokens
        return changed

    def replied(self, reply: Turn, shortened: Turn, response: str) -> None:
        """`response` is the reply's id, if a later request may name it in place of the history."""
        request, link = self.request, self.link
        if self.aside:
            return self._aside_replied(reply)
        link.reply = shortened
        link.sure_keys = request.id_keys(reply) + ([request.key("answer", response)] if response else [])
        return self.ended(_kind(reply), [request.key("reply", signature(reply))])

    def ended(self, outcome: ReplyKind, keys: list[str] | None = None, failure: str = "") -> None:
        """Leave the link by which the next request is known."""
        request, link, overview = self.request, self.link, self.overview
        if self.aside or link.outcome:
            return
        self._describe()
        link.outcome, link.ended = outcome, time.time()
        repeats_stop = outcome == "stopped" and link.number and not self._new
        link.carried.futile = 0 if link.usable else link.carried.futile + bool(outcome == "empty" or repeats_stop)
        link.keys = [*(keys or ()), request.key("ask", link.shape.whole), *folded.leave(self._store, request, link)]
        if self._may_be_resent():
            link.keys.append(request.retry_key(link.shape.whole))
        overview.busy_until, overview.failure = 0, failure
        if outcome == "stopped":
            overview.state = "open"
            stopped.note(self._store, request)
        if not self._found or self._found.forks:
            for name in link.beginning.names:
                self._store.enlist(name, link.conversation)
        self.save()

    def save(self) -> None:
        if not self.aside:
            index.save(self._store, self.link)
            self._show()

    def _show(self) -> None:
        self._memory.show(self.overview, self._most_listed, self._unshown)
        self._unshown = ()

    async def settle(self) -> None:
        """Wait until other proxies can read the link, and pin it if a person has given an order, even meanwhile."""
        (raw,) = await self._store.get(records.orders_key(self.overview.id))
        if raw and not self.aside:
            await index.pin(self._store, self.overview, records.loads(Orders, raw))
            await self._store.kept.saved()

    def _may_be_resent(self) -> bool:
        """Whether the same request again would be a retry or a regenerated reply, and no new run or next step."""
        link, last = self.link, self.request.last
        if not link.usable:
            flag = link.carried.flag
            by_a_rule = link.outcome == "stopped" and flag and flag.rule not in retries.OUTLAST_A_RETRY
            return bool(link.number or last or not by_a_rule)
        if link.folded or folded.hands_over(link.reply):
            return False
        if link.number and link.carried.resent >= _MOST_SAMPLES and last and last.steps and link.reply:
            return signature(link.reply) != signature(last) or last.steps[0].call.id not in ("", _first_id(link.reply))
        return bool(link.number or last)

    def _aside_replied(self, reply: Turn) -> None:
        """The reply may be a summary, which the request after a compaction will quote."""
        if not self._found or not (keys := self.request.line_keys(reply.text, 3)):
            return
        link, last = self._found.link, self.request.last
        # Only the request for a summary shows the results of the last calls before a compaction.
        shown = last and last.steps and link.reply and signature(link.reply) == signature(last)
        copy = replace(link, id=records.link_id(link.conversation, link.number))
        copy.reply = transcript.shortened(last) if last and shown else link.reply
        self._store.put(records.link_key(copy.id), records.dumps(copy))
        for key in keys:
            self._store.enlist(key, copy.id)


def _first_id(reply: Turn) -> str:
    return reply.steps[0].call.id if reply.steps else ""


def _kind(reply: Turn) -> ReplyKind:
    if reply.steps:
        return "calls"
    words = reply.text.rpartition("</think>")[2].partition("<think>")[0].strip()
    return "stopped" if refusal_in(reply) else "answered" if words else "empty"


def _task(text: str) -> str:
    """Prompts from one template often differ only at their end."""
    if len(text) <= _TASK_START + _TASK_END:
        return excerpt(text, _TASK_START + _TASK_END)
    return f"{excerpt(text, _TASK_START)} {one_line(mask(text[-8 * _TASK_END :])[-_TASK_END:], _TASK_END)}"
