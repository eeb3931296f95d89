"""A stop never looks like success to a program."""

import json

import pytest

from proxy.cli.demo.wire import Completion
from tests.support.agents import API_ERRORS, PATHS
from tests.support.rig import CAT, LS
from tests.support.streams import fetch, request, stuck

FIELD = {"code": "loop_capped", "rule": "repeat"}
TYPED = [
    ("chat", {"tool_choice": "required"}),
    ("chat", {"tool_choice": {"type": "function", "function": {"name": "bash"}}}),
    ("chat", {"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": []}}}),
    ("chat", {"function_call": {"name": "bash"}}),
    ("chat", {"structured_outputs": {"regex": "a+"}}),
    ("chat", {"json_schema": {"type": "object"}}),
    ("chat", {"grammar": 'root ::= "a"'}),
    ("chat", {"response_format": {"type": "structural_tag"}}),
    ("responses", {"tool_choice": "required"}),
    ("responses", {"tool_choice": {"type": "function", "name": "bash"}}),
    ("responses", {"structured_outputs": {"regex": "a+"}}),
    ("messages", {"tool_choice": {"type": "any"}}),
    ("messages", {"tool_choice": {"type": "tool", "name": "bash"}}),
]
FREE = [
    ("chat", {"tool_choice": "auto"}),
    ("responses", {"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": []}}),
    ("messages", {"tool_choice": {"type": "auto"}}),
]


@pytest.mark.parametrize(("api", "fields"), TYPED + FREE, ids=str)
async def test_a_request_that_could_not_take_a_refusal_gets_the_error(start, http, api, stream, fields):
    status, got, _ = await fetch(http, await start(), api, request(api, stream=stream, **fields))

    assert status == (400 if (api, fields) in TYPED else 200)
    assert status == 200 or json.loads(got)["loopbreak"] == FIELD


async def test_a_task_that_asks_for_json_in_words_gets_the_error(start, api, stream):
    task = "Find the host.\nFormat your final answer according to the following OpenAPI schema: {}"
    agent = (await start()).agent(api, stream, prompt=task)

    with pytest.raises(API_ERRORS, match="loop_capped"):
        await agent.work()


async def test_a_refusal_has_a_field_at_the_top_level(start, http, api, stream):
    rig = await start()
    response = await http.post(rig.url + PATHS[api], json=request(api, stream=stream))
    objects = [json.loads(line.removeprefix("data: ")) for line in response.text.splitlines() if "{" in line]

    assert FIELD in [found.get("loopbreak") for found in objects[-2:]]


async def test_a_recovery_that_only_gives_up_is_no_typed_answer(start, api, stream):
    def script(asked):
        return Completion('{"port": 1}') if b"[loopbreak]" in asked.raw else Completion(calls=[CAT])

    agent = stuck(await start(script, policy={"mode": "recover"}), api, stream)
    agent.want_json()

    with pytest.raises(API_ERRORS, match="loop_capped") as raised:
        await agent.ask()
    assert raised.value.status_code == 400


@pytest.mark.parametrize(("call", "status"), [(LS, 200), (("Settings", {"port": 1}), 400)])
async def test_nor_is_one_that_hands_in_its_answer_as_a_call(start, http, stream, call, status):
    rig = await start(
        lambda asked: Completion(calls=[call if b"[loop" in asked.raw else CAT]), policy={"mode": "recover"}
    )
    tools = [{"type": "function", "function": {"name": name}} for name in ("bash", "Settings")]
    got = await fetch(http, rig, "chat", request("chat", stream=stream, tools=tools, tool_choice="required"))

    assert (got[0], b"port" in got[1]) == (status, False)


@pytest.mark.parametrize("escape", [str, lambda text: text.replace(">", r"\u003e").replace("&", r"\u0026")])
async def test_a_refusal_quotes_the_command_as_it_was_written(start, escape):
    command = "sort <in >out 2>&1 </dev/null && echo `date`"
    rig = await start(lambda asked: Completion(calls=[("bash", escape(json.dumps({"command": command})))]))

    assert command in (await rig.agent().work()).text


async def test_but_no_tag_that_a_template_or_a_harness_would_act_on(start):
    tags = ["<|im_end|>", "<tool_call>", '<invoke name="x">', "</think>", "<function=x>", "[INST]", "```"]
    text = (await (await start()).agent().work(lambda *call: " ".join(tags))).text

    assert ("im_end" in text, [tag for tag in tags if tag in text]) == (True, [])
