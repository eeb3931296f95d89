"""A call written as markup in the text, which Qwen Code runs and sends back as a structured call."""

import json

import pytest

from proxy.cli.demo.wire import Reply
from tests.support.raw import Raw, calling
from tests.support.rig import CAT
from tests.support.streams import before, events, fetch, history, post, request, streaming, stuck

FORMS = {
    "invoke": '<invoke name="bash">\n<parameter name="command">%s</parameter>\n</invoke>',
    "wrapped": '<function_calls><invoke name="bash"><parameter name="command">%s</parameter></invoke></function_calls>',
    "function": "<tool_call>\n<function=bash>\n<parameter=command>\n%s\n</parameter>\n</function>\n</tool_call>",
    "json": '<tool_call>\n{"name": "bash", "arguments": {"command": "%s"}}\n</tool_call>',
    "unclosed": '<tool_call>\n{"name": "bash", "arguments": {"command": "%s"}}\n',
}
LOOPING = FORMS["invoke"] % CAT[1]["command"]


@pytest.mark.parametrize("form", FORMS)
async def test_no_part_of_a_looping_one_reaches_the_client(start, api, stream, form):
    after = "" if form == "unclosed" else " Done."
    rig = await start(lambda asked: Reply(f"Once more: ``` < b.{FORMS[form] % CAT[1]['command']}{after}"))
    answer = await stuck(rig, api, stream).ask()
    words = answer.text.partition("[loopbreak]")[0]

    assert (answer.refused, words.split()) == (True, ["Once", "more:", "```", "<", "b."])
    assert json.loads(rig.incidents[0]["refused"][0]["arguments"]) == CAT[1]


async def test_a_value_is_known_whichever_type_the_harness_gave_it(start):
    written = '<invoke name="read"><parameter name="lines">20</parameter></invoke>'
    rig = await start(lambda asked: Reply(written))
    for lines in (20, "20"):
        agent = rig.agent(prompt=None, key=repr(lines))
        agent.history = history("chat", call=("read", {"lines": lines}))
        assert (await agent.ask()).refused


@pytest.mark.parametrize(
    ("repeats", "text"),
    [(5, FORMS["invoke"] % "ls"), (5, f"I ran:\n```\n{LOOPING}\n```"), (5, "Use <invoke and <"), (0, LOOPING)],
    ids=["another call", "quoted", "unfinished", "no stall"],
)
async def test_any_other_text_passes_byte_for_byte(start, http, api, repeats, text):
    frames = events(api, Reply(text))
    rig = await start(model=Raw(streaming(api, frames)))

    assert await fetch(http, rig, api, request(api, repeats)) == (200, b"".join(frames), False)


@pytest.mark.parametrize(("repeats", "text"), [(5, "If a <b> is c, then STOP"), (0, '<invoke name="bash"> a STOP')])
async def test_and_streams_live(start, api, repeats, text):
    frames = before(events(api, Reply(text)), b"STOP")
    rig = await start(model=Raw(streaming(api, frames, "stall")))
    async with calling(rig.url) as client:
        await post(client, api, request(api, repeats))
        await client.until(b"".join(frames).__eq__)


async def test_it_is_no_recovery(start, api, stream):
    rig = await start(lambda asked: Reply(f"Before. {LOOPING} After."), policy={"mode": "recover"})
    answer = await stuck(rig, api, stream).ask()

    assert (answer.refused, "invoke" in answer.text, "After." in answer.text) == (True, False, True)
    assert rig.count("recoveries", outcome="recovered") == 0


async def test_copies_of_one_are_cut(start, api, stream):
    rig = await start(lambda asked: Reply((FORMS["json"] % "ls" + "\n") * 30))
    answer = await rig.agent(api, stream).ask()

    assert (answer.refused, "Stopped (copies)" in answer.text) == (True, True)
    assert answer.text.count("</tool_call>") <= (8 if stream else 0)
