"""Reads and edits a Responses history: a flat list of items, of which several make one turn."""

from collections.abc import Sequence

from proxy.conversation import ELSEWHERE, WHOLE, Call, Conversation, Prompt, Step, Turn
from proxy.dialects import history
from proxy.dialects.history import call_of, text_of, written
from proxy.dialects.protocol import Edits, Json


def _items(body: Json) -> list[Json]:
    items = body.get("input") or []
    return [{"role": "user", "content": items}] if isinstance(items, str) else items


def is_call(item: Json) -> bool:
    """Whether the client is to run this item. What the server runs itself, such as a web search, has no `call_id`."""
    return "call_id" in item and item.get("type", "").endswith("_call")


def read_call(item: Json) -> Call:
    name = item.get("name") or item["type"].removesuffix("_call")
    arguments = item.get("arguments") or item.get("input") or item.get("action") or item.get("operation")
    if namespace := item.get("namespace"):
        name = f"{namespace}.{name}"
    return call_of(name, arguments, item["call_id"])


def read(body: Json) -> Conversation:
    conversation = Conversation()
    events, system = conversation.events, [text_of(body.get("instructions"))]
    said: list[tuple[int, Json]] = []  # the model's items since the last result or prompt
    waiting: dict[str, Step] = {}

    def end_turn() -> None:
        if said:
            events.append(turn := read_turn(said))
            for step in turn.steps:
                waiting[step.call.id] = step
            said.clear()

    for at, item in enumerate(_items(body)):
        kind, role = item.get("type") or "message", item.get("role")
        if kind.endswith("_output"):
            end_turn()
            call_id, result = item.get("call_id"), text_of(item.get("output"))
            if step := waiting.pop(call_id, None) if call_id else None:
                step.result, step.result_at = result, (at, WHOLE)
            elif call_id:
                conversation.loose_results[call_id] = result
        elif role == "user":
            end_turn()
            events.append(Prompt(history.parts_of(item["content"]), at))
        elif role == "assistant" or kind == "reasoning" or is_call(item):
            said.append((at, item))
        elif role and not events and not said:
            system.append(text_of(item.get("content")))
    end_turn()
    conversation.system = "".join(system)
    return conversation


def read_turn(items: list[tuple[int, Json]]) -> Turn:
    """From the model's items, each with its index in the request."""
    texts, steps, thoughts = [], [], []
    for at, item in items:
        if is_call(item):
            steps.append(Step(read_call(item), (at, WHOLE)))
        elif item.get("type") == "reasoning":
            thoughts.append(text_of(item.get("content") or item.get("summary")))
        elif text := text_of(item.get("content")):
            texts.append(text)
    at, last = (items[0][0], items[-1][0]) if items else (ELSEWHERE, ELSEWHERE)
    return Turn("\n\n".join(texts), steps, "".join(thoughts), at, last + 1)


def edit(body: Json, edits: Edits) -> Json:
    return body | {"input": history.edited(_items(body), edits, "content", "input_text")}


def follow_up(body: Json, turn: Turn, note: str) -> Json:
    calls = [step.call for step in turn.steps]
    added: list[Json] = []
    if turn.text:
        added.append({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": turn.text}]})
    added += [
        {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": written(history.parsed(call))}
        for call in calls
    ]
    answers = [{"type": "function_call_output", "call_id": call.id, "output": note} for call in calls]
    told: Json = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": note}]}
    return body | {"input": [*_items(body), *added, *(answers or [told])]}


def answer_stored(body: Json, call_ids: Sequence[str], note: str) -> Json:
    answers = [{"type": "function_call_output", "call_id": id, "output": note} for id in call_ids]
    return body | {"input": [*answers, *_items(body)]}


def wants_json(body: Json) -> bool:
    return ((body.get("text") or {}).get("format") or {}).get("type") in ("json_object", "json_schema")
