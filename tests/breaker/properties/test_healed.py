"""A healed history is one that a server accepts: every call has its result, in order, and no result lacks its call."""

import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from proxy import dialects
from proxy.breaker import healing
from tests.support.gates import state_of
from tests.support.rig import CAT, LS
from tests.support.streams import PROMPT, turn

LOOP = (CAT, "no such file")
REFUSAL = {"role": "assistant", "content": "[loopbreak] Stopped (repeat): The same call."}
steps = st.sampled_from([LOOP, (LS, "app.yaml"), (CAT, "port: 1"), (("write", {"path": "db.yaml"}), "saved")])
turns = st.lists(st.lists(steps, min_size=1, max_size=3), max_size=3)
# Some work, then a loop with other calls beside it, then a refusal and a person's answer.
stretches = st.tuples(turns, st.lists(st.lists(steps, max_size=2), min_size=5, max_size=7), st.booleans())


def ids(messages):
    """Each run of calls and each run of results, read with none of the proxy's code."""
    runs = []
    for message in messages:
        blocks = message["content"] if isinstance(message.get("content"), list) else []
        assert blocks or message.get("content") != []
        assert message.get("tool_calls") != []
        found = [("call", call["id"]) for call in message.get("tool_calls", ())]
        for item in (message, *blocks):
            if item.get("type") in ("tool_use", "function_call"):
                found.append(("call", item.get("call_id") or item["id"]))
            elif id := item.get("tool_call_id") or item.get("tool_use_id") or item.get("call_id"):
                found.append(("result", id))
        for kind, id in found or [("other", None)]:
            if not runs or runs[-1][0] != kind:
                runs.append((kind, []))
            runs[-1][1].append(id)
    return runs


@pytest.mark.parametrize("api", dialects.BY_NAME)
def test_calls_and_results_stay_paired(api):
    key, shortened = "input" if api == "responses" else "messages", []

    @given(st.lists(stretches, min_size=1, max_size=3), turns)
    def check(stretches, afterwards):
        messages = [PROMPT]
        for work, beside, loop_first in stretches:
            for steps in work + [[LOOP, *more] if loop_first else [*more, LOOP] for more in beside]:
                messages += turn(api, steps, 10 * len(messages))
            messages += [REFUSAL, {"role": "user", "content": "Try elsewhere."}]
        for steps in afterwards:
            messages += turn(api, steps, 10 * len(messages))
        body = {key: copy.deepcopy(messages)}
        healed = dialects.BY_NAME[api].edit(body, healing.edits(state_of(api, body), ()))[key]

        runs = ids(healed)
        calls = [(at, found) for at, (kind, found) in enumerate(runs) if kind == "call"]
        assert calls == [(at - 1, found) for at, (kind, found) in enumerate(runs) if kind == "result"]
        assert (healed[0], body[key]) == (PROMPT, messages)
        shortened.append(len(healed) < len(messages))

    check()
    assert any(shortened)
