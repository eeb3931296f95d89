"""Whatever the model says, the vendor's SDK can read what we make of it, and finds no refused call."""

import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.cli.demo.wire import Completion
from tests.support.rig import CAT
from tests.support.streams import history

OTHERS = [("bash", {"command": "ls"}), ("read", {"path": "é\n☕"}), ("search", {"for": ["{", "}"]})]
texts = st.text(st.sampled_from('ab {"\\\n☕'), max_size=12)
others = st.lists(st.sampled_from(OTHERS), max_size=3, unique_by=str)
looping = st.tuples(others, st.integers(1, 2)).flatmap(lambda drawn: st.permutations(drawn[0] + [CAT] * drawn[1]))


@pytest.mark.parametrize("mode", ["refuse", "recover"])
async def test_a_rewritten_reply_parses_and_holds_no_refused_call(start, api, mode):
    script = []
    policy = {"mode": mode, "detector": "plain", "recover": {"per_conversation": 10_000}}
    rig = await start(lambda asked: script.pop(0) if len(script) > 1 else script[0], policy=policy)
    agent, loop = rig.agent(api), asyncio.get_running_loop()

    @settings(max_examples=settings().max_examples // 3)
    @given(
        st.builds(Completion, texts, looping, texts),
        st.builds(Completion, texts, looping | others, texts),
        st.booleans(),
    )
    def check(first, second, stream):
        script[:], agent.history, agent.stream = [first, second], history(api), stream
        answer = asyncio.run_coroutine_threadsafe(agent.ask(), loop).result()

        kept, kept_later = ([call for call in reply.calls if call != CAT] for reply in (first, second))
        assert answer.calls == (kept or (kept_later if mode == "recover" else []))
        assert answer.ending == ("calls" if answer.calls else "stop")
        if stream or mode == "refuse":
            assert answer.text.startswith(first.text)
            assert answer.reasoning.startswith(first.reasoning)
        if not answer.calls and (mode == "refuse" or second.calls):
            assert answer.refused

    await asyncio.to_thread(check)
