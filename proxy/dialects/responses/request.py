"""Reads and edits a Responses history: a flat list of items, of which several make one turn."""

from proxy.conversation import ELSEWHERE, WHOLE, Call, Conversation, Prompt, Step, Turn
from proxy.dialects import history
from proxy.dialects.history import text_of, written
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
    return Call(name, written(arguments), item["call_id"] or "")


def read(body: Json) -> Conversation:
    conversation = Conversation(system=text_of(body.get("instructions")))
    events = conversation.events
    turn: Turn | None = None  # the one that further items of the model's would join
    waiting: dict[str, Step] = {}
    for at, item in enumerate(_items(body)):
        kind, role = item.get("type") or "message", item.get("role")
        if kind.endswith("_output"):
            turn, call_id, result = None, item.get("call_id"), text_of(item.get("output"))
            if step := waiting.pop(call_id, None) if call_id else None:
                step.result, step.result_at = result, (at, WHOLE)
            elif call_id:
                conversation.loose_results[call_id] = result
        elif role == "user":
            turn = None
            events.append(Prompt(history.parts_of(item["content"]), at))
        elif role == "assistant" or kind == "reasoning" or is_call(item):
            if turn is None:
                events.append(turn := Turn("", [], at=at))
            if step := add_item(turn, item, at):
                waiting[step.call.id] = step
        elif role and not events:
            conversation.system += text_of(item.get("content"))
    return conversation


def add_item(turn: Turn, item: Json, at: int = ELSEWHERE) -> Step | None:
    """Add one of the model's items to its turn. Returns the new step, if it was a call."""
    turn.end = at + 1
    if is_call(item):
        turn.steps.append(step := Step(read_call(item), (at, WHOLE)))
        return step
    if item.get("type") == "reasoning":
        turn.reasoning += text_of(item.get("content") or item.get("summary"))
    elif text := text_of(item.get("content")):
        turn.text = f"{turn.text}\n\n{text}" if turn.text else text
    return None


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


def wants_json(body: Json) -> bool:
    return ((body.get("text") or {}).get("format") or {}).get("type") in ("json_object", "json_schema")
