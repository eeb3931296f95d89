"""All that memory has for one request, read before the work of judging it begins."""

from dataclasses import dataclass, field

from proxy.conversation import Step
from proxy.detect import prompts
from proxy.memory import history, stopped, transcript
from proxy.memory.chain import Found, Relation, Search
from proxy.memory.request import KeyedRequest
from proxy.memory.store import Store


@dataclass
class Recalled:
    found: Found | None
    aside: bool  # whether the request is something else than the conversation's next step
    provisional: bool  # whether a shared store was away
    pages: list[tuple[str, bytes | None]] = field(default_factory=list)
    stopped_children: list[Step] = field(default_factory=list)


async def recall(store: Store, request: KeyedRequest, *, side_request: bool) -> Recalled:
    aside = side_request or prompts.continues_side_request(request.conversation, request.policy)
    found = None
    if aside or not request.shape.has_tools:
        found = await Search(store, request, claims=False).find()
        # A summary is often asked for with the whole history and no tools. It is guarded, but it is no step.
        aside |= bool(found and found.link.shape.has_tools and found.relation is not Relation.FOLDS)
    if not aside and (found or request.shape.has_tools):
        found = await Search(store, request, claims=True).find()
    recalled = Recalled(found, aside, not store.reachable)
    if found and not side_request and history.needs_transcript(request, found):
        recalled.pages = await transcript.fetch(store, found.link.pages[-history.WINDOW :])
    if found:
        recalled.stopped_children = await stopped.children(store, request, found.link.began)
    return recalled
