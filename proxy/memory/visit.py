"""One request's dealings with memory: the state that it is judged by, and the traces that it leaves."""

import time
from collections.abc import Callable
from dataclasses import replace

from proxy.breaker import healing
from proxy.breaker.breaker import Breaker
from proxy.breaker.state import State
from proxy.conversation import Event, Prompt, Turn
from proxy.conversation.notes import refusal_in
from proxy.conversation.text import digest, one_line
from proxy.detect import prompts
from proxy.detect.verdict import Verdict
from proxy.memory import records
from proxy.memory.landmarks import Landmarks, signature
from proxy.memory.recall import CONTESTED, Recalled
from proxy.memory.records import Flag, Past
from proxy.memory.store import Store

# Verdicts this many turns apart are about one loop: whatever they flag, or if they flag the same pattern.
_ADJACENT, _NEAR = 2, 30


class Visit:
    def __init__(self, store: Store, marks: Landmarks, recalled: Recalled, *, aside: bool) -> None:
        self.store, self.marks, self.card = store, marks, recalled.card
        self._recalled = recalled
        self._announced = False
        self.side_request = aside
        # A summary is often asked for with the whole history and no tools. It is guarded, but it is not the next step.
        summing_up = recalled.known and self.card.has_tools and not marks.has_tools
        self.aside = aside or summing_up or prompts.continues_side_request(marks.conversation, marks.policy)
        past = recalled.past
        self.withheld = past.withheld
        events = [] if aside else past.events + marks.conversation.events[past.skip :]
        state = State(marks.policy, past.tally)
        for event in events[: -records.KEPT_EVENTS]:
            state.feed(event)
        self._recent = Past(replace(state.tally), events[-records.KEPT_EVENTS :])
        for event in self._recent.events:
            state.feed(event)
        # The stall that an allow was about may be too far back to be read again.
        self._recent.tally.allowed = state.tally.allowed
        self.breaker = Breaker(state, recalled.orders)
        self.breaker.active &= not aside

    def announce(self, most_conversations: int, forgot: Callable[[], None]) -> None:
        """Note that a reply is in flight. Only the first call counts."""
        if self._announced or self.aside:
            return
        self._announced = True
        self._fill_card()
        self.store.put(records.recent_key(self.card.id), self._recent.dumps())
        self._put_card()
        for oldest in self.store.push(records.CONVERSATIONS, self.card.id.encode(), most_conversations):
            for key in (records.card_key, records.recent_key, records.orders_key):
                self.store.delete(key(oldest.decode()))
            forgot()

    def _fill_card(self) -> None:
        card, marks, breaker, caller = self.card, self.marks, self.breaker, self.marks.caller
        state, tally = breaker.state, breaker.state.tally
        card.model, card.api, card.harness, card.profile = caller.model, caller.api, caller.harness, caller.profile
        card.session, card.parent_session = caller.session, caller.parent_session
        card.head, card.first, card.has_tools = marks.head, marks.first, marks.has_tools
        card.length = len(marks.conversation.events)
        if not card.opening and marks.spoken:
            card.lone_prompt = len(marks.spoken) == 1
            card.opening, card.task = marks.opening, one_line(prompts.own_text(marks.spoken[0]), 200)
        spoken = (e for e in reversed(self._recent.events) if isinstance(e, Prompt))
        if last := next((prompt for prompt in spoken if not prompts.is_hidden(prompt, marks.policy)), None):
            card.said = digest(prompts.own_text(last))
        card.steps, card.age, card.heard, card.busy, card.reply = tally.lifetime, tally.age, tally.heard, True, None
        stopped = breaker.standing or breaker.ordered
        card.state = "open" if stopped else "closed" if breaker.active else "off"
        if card.state == "closed" and state.person is not None and breaker.assessment.pattern:
            card.state = "half-open"
        if not stopped:
            card.doubt = breaker.assessment.doubt if breaker.active else 0
            card.pattern = sorted(breaker.assessment.pattern) if breaker.active else []

    def flag(self, verdict: Verdict, action: str) -> bool:
        """Note a verdict. Returns whether it is news, and not a retry or the same loop going on."""
        card, tally, before = self.card, self.breaker.state.tally, self.card.flag
        pattern = verdict.pattern | ({"runaway"} if verdict.rule in ("runaway", "copies") else set())
        tools = sorted({step.call.name[:200] for step in verdict.steps})
        card.flag = Flag(verdict.rule, verdict.reason, action, tally.age, tally.heard, sorted(pattern), tools)
        card.pattern, card.doubt = sorted(pattern.union(card.pattern)), 1
        if action in ("refused", "error"):
            card.state = "open"
        if before is None or (before.action, before.heard) != (action, tally.heard):
            return True
        ended = action == "recovered" or pattern.isdisjoint(before.pattern)
        return abs(tally.age - before.age) > (_ADJACENT if ended else _NEAR)

    def recovering(self) -> int:
        """Note a recovery. Returns how many came before it, of which a retry is none."""
        last = next((e for e in reversed(self.breaker.state.events) if isinstance(e, Turn)), None)
        point = (last and healing.recovery_point(last)) or f"turn {self.breaker.state.tally.age}"
        if point not in self.card.recoveries:
            self.card.recoveries.append(point)
        return self.card.recoveries.index(point)

    async def replied(self, reply: Turn, response: str | None) -> None:
        """Leave the links by which the next request is known, before the client can send it.

        `response` is the reply's id, if a later request may name it in place of the history.
        """
        card, marks, store = self.card, self.marks, self.store
        if self.aside:
            return self._aside_replied(reply)
        card.reply = records.pack(reply)
        if refusal_in(reply):
            card.state = "open"
        firsts = [marks.first] if marks.has_turns else [signature(reply), signature(reply, ids=False)]
        links = {marks.segment(first): f"{card.id} {card.past}" for first in firsts}
        for turn in (reply, *(e for e in self._recent.events[-1:] if isinstance(e, Turn))):
            links |= dict.fromkeys(marks.calls(turn), card.id)
        if response:
            links[marks.key("response", response)] = f"{card.id} {self._chain(reply, response)}"
        for key, value in links.items():
            store.put(key, value.encode())
        self._put_card()
        if not self._recalled.known and (names := marks.names()):
            for name, claimed in zip(names, await store.get(*names), strict=True):
                store.put(name, CONTESTED if claimed else card.id.encode())
        return None

    def _chain(self, reply: Turn, response: str) -> str:
        key, earlier = self.marks.key("chain", response), self._recalled.past
        events: list[Event] = [*self._recent.events, reply]
        self.store.put(key, Past(self._recent.tally, events, parent=self.card.past, withheld=self.withheld).dumps())
        # The link before stays, for a retry.
        if earlier.parent.startswith("chain:") and earlier.parent not in (key, self.card.past):
            self.store.delete(earlier.parent)
        return key

    def _aside_replied(self, reply: Turn) -> None:
        if not self._recalled.known:
            return
        for key in self.marks.lines(reply.text, 3):
            self.store.put(key, self.card.id.encode())
        # Only the request for a summary shows the results of the last calls before a compaction.
        last = next((e for e in reversed(self.marks.conversation.events) if isinstance(e, Turn)), None)
        kept = records.unpack(self.card.reply) if self.card.reply else None
        if last and last.steps and isinstance(kept, Turn) and signature(kept) == signature(last):
            self.card.reply = records.pack(last)
            self.store.put(records.card_key(self.card.id), self.card.dumps())

    def left(self, tokens: int) -> None:
        """The reply is over, however it ended."""
        if self._announced:
            self.card.busy, self.card.tokens = False, tokens or self.card.tokens
            self._put_card()

    def _put_card(self) -> None:
        self.card.updated = time.time()
        self.store.put(records.card_key(self.card.id), self.card.dumps())
