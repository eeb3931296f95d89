"""What does not loop passes as vLLM sent it."""

import aiohttp
import pytest
from aiohttp import web

from proxy.cli.demo.model import Model
from tests.support.agents import API_ERRORS, PATHS
from tests.vllm.conftest import TOOLS
from tests.vllm.server import CONTEXT, Output


class Tap(Model):
    """Stands between the proxy and vLLM, and keeps both bodies."""

    def __init__(self, url):
        self.url, self.replied = url, b""

    async def handle(self, request):
        self.asked = await request.read()
        headers = {"Content-Type": "application/json"}
        async with aiohttp.request("POST", self.url + request.path, data=self.asked, headers=headers) as reply:
            response = web.StreamResponse(status=reply.status, headers={"Content-Type": reply.headers["Content-Type"]})
            await response.prepare(request)
            async for data in reply.content.iter_any():
                self.replied += data
                await response.write(data)
        return response


@pytest.mark.parametrize("step", [1, 5])
@pytest.mark.parametrize(
    ("text", "commands"),
    [("</think>Hello.", []), ("<think>Hm.</think>", ["ls"]), ("</think>Look.", ["ls"]), ("</think>", ["a", "b", "c"])],
    ids=["text", "reasoning-call", "text-call", "three-calls"],
)
async def test_a_healthy_exchange_passes_byte_for_byte(start, http, vllm, api, stream, step, text, commands):
    vllm.says(Output(text + "".join(map(vllm.call, commands)), step=step))
    rig = await start(model=(tap := Tap(vllm.url)))
    history = {"input" if api == "responses" else "messages": [{"role": "user", "content": "Go."}]}
    body = {"model": "mock", "stream": stream, "tools": [TOOLS[api]], "max_tokens": 500, **history}
    response = await http.post(rig.url + PATHS[api], json=body)

    assert (response.status_code, response.request.content, response.content) == (200, tap.asked, tap.replied)
    assert (b'"bash"' if commands else b"Hello") in response.content


async def test_a_context_overflow_is_vllms_own_error(guarded, stream):
    _, agent = await guarded(stream)
    with pytest.raises(API_ERRORS, match=str(CONTEXT)) as raised:
        await agent.say(" ".join(map(str, range(CONTEXT)))).ask()

    assert raised.value.status_code == 400


@pytest.mark.parametrize("api", ["chat"])
async def test_two_choices_both_arrive(start, vllm, api):
    vllm.says("</think>One.", "</think>Two.")
    agent = (await start(model=vllm)).agent(api)
    completion = await agent.client.chat.completions.create(model="mock", messages=agent.history, n=2)

    assert sorted(choice.message.content for choice in completion.choices) == ["One.", "Two."]
