"""Random bytes are hardly ever JSON, so the fuzzer's bytes choose a real stream or history, and how to spoil it."""

import copy
import itertools
import json
import re

from proxy import dialects
from proxy.breaker import healing
from proxy.breaker.breaker import Breaker
from proxy.breaker.gate import GateState
from proxy.cli.demo.wire import WIRES, Completion
from proxy.conversation import Call, Step, Turn
from proxy.dialects.framing import event_data
from tests.support.gates import gate_for, state_of
from tests.support.rig import CAT, LS
from tests.support.shapes import SHAPES
from tests.support.streams import ERRORS, PROMPT, request, turn

VALUES = [None, True, 0, 1, -1, 7, 2**70, 1.5, "", "x", "}", "{}", "bash", [], [None], ["x"], [{}], {}, {"text": "x"}]
CALLS = [[], [LS], [CAT], [CAT, LS], [LS, CAT], [LS, LS]]
REPLIES = [(api, shape(calls)) for (api, _), shape in SHAPES.items() for calls in CALLS[1:]]
WHOLES = {
    api: [wire.whole(Completion("Look.", calls, "Hm."), "mock") for calls in CALLS] for api, wire in WIRES.items()
}


def pick(data, options):
    return options[data.ConsumeIntInRange(0, len(options) - 1)]


def places(node):
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from places(node[key])


def spoil(data, value):
    """Change, drop or copy over one value, anywhere inside."""
    if found := list(places(value)):
        (node, key), (other, other_key) = pick(data, found), pick(data, found)
        if how := data.ConsumeIntInRange(0, 3):
            node[key] = copy.deepcopy(other[other_key] if how == 1 else pick(data, VALUES))
        else:
            del node[key]
    return value


def spoil_frames(data, api, frames):
    frames = list(frames)
    for _ in range(data.ConsumeIntInRange(0, 3)):
        at, how = data.ConsumeIntInRange(0, len(frames) - 1), data.ConsumeIntInRange(0, 7)
        if how == 0:
            frames[at] = b""
        elif how == 1:
            frames.insert(at, pick(data, [*frames, ERRORS[api]]))
        elif how == 2:
            frames[at:] = [frames[at][: data.ConsumeIntInRange(0, 400)] + data.ConsumeBytes(3)]
        elif match := re.search(rb"\{.*\}", frames[at]):
            try:
                spoilt = json.dumps(spoil(data, json.loads(match[0]))).encode()
            except ValueError:
                continue
            frames[at] = frames[at].replace(match[0], spoilt)
    return b"".join(frames)


def streams(data):
    """The gate never raises. What it does not edit it passes exactly, and what it edits can be ended, as JSON."""
    api, frames = pick(data, REPLIES)
    if stream := data.ConsumeIntInRange(0, 3) > 0:
        sent = spoil_frames(data, api, frames)
    else:
        sent = json.dumps(spoil(data, copy.deepcopy(pick(data, WHOLES[api])))).encode()
    troubles, step = [], pick(data, [1 << 20, 7, 100])
    body = request(api, pick(data, [5, 0]), stream=stream)
    reply = dialects.BY_NAME[api].codec(body)
    gate = gate_for(api, body, troubles, codec=reply)
    got = b""
    for at in itertools.takewhile(lambda _: gate.reading or gate.state is GateState.UNREAD, range(0, len(sent), step)):
        got += gate.feed(sent[at : at + step])
        if gate.holding:
            reply.heartbeat(False)
    got += gate.end()
    assert "rule" not in troubles, "a piece that the rules cannot take"
    if gate.state in (GateState.PASSING, GateState.UNREAD):
        assert got == sent
    elif gate.state is GateState.BROKEN:
        reply.fail(dialects.BY_NAME[api].error(502, "upstream_broken", gate.problem))
    elif gate.state is not GateState.FAILED:
        ending = reply.pause() + reply.say("[loopbreak] Stopped") + reply.close({})
        for line in ending.splitlines():
            if (payload := event_data(line) if stream and api != "ollama" else line) not in (b"", b"[DONE]"):
                json.loads(payload)


def histories(data):
    """A history may be unreadable. One that is read can be judged, healed and added to."""
    api = pick(data, list(WIRES))
    dialect, body = dialects.BY_NAME[api], request(api, system="Be brief.", instructions="Be brief.")
    messages = body["input" if api == "responses" else "messages"]
    messages += turn(api, [(LS, "app.yaml"), (CAT, "no such file")], 5)
    messages += [{"role": "assistant", "content": "[loopbreak] Stopped (repeat): Again."}, dict(PROMPT)]
    body = copy.deepcopy(body)
    for _ in range(data.ConsumeIntInRange(1, 4)):
        spoil(data, body)
    try:
        dialect.read(body)
    except (AttributeError, KeyError, TypeError):
        return
    state, call = state_of(api, body), Call("bash", json.dumps(CAT[1]), "id")
    Breaker(state).judge(call, [])
    healed = dialect.edit(body, healing.edits(state, ()))
    dialect.read(dialect.follow_up(healed, Turn("Look.", [Step(call)]), "No."))
