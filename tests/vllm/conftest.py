"""The proxy in front of vLLM's own API server, with the vendors' SDKs as clients. Run with `make test-vllm`."""

import pytest

from tests.vllm.server import running

PARAMETERS = {
    "type": "object",
    "properties": {"command": {"type": "string"}, "paths": {"type": "array", "items": {"type": "string"}}},
}
TOOLS = {
    "chat": {"type": "function", "function": {"name": "bash", "parameters": PARAMETERS}},
    "responses": {"type": "function", "name": "bash", "parameters": PARAMETERS},
    "messages": {"name": "bash", "input_schema": PARAMETERS},
}


@pytest.fixture(scope="session", params=["hermes", "qwen3_coder"])
def vllm(request, tmp_path_factory):
    with running(request.param, tmp_path_factory.mktemp(request.param)) as server:
        yield server


@pytest.fixture(params=TOOLS)
def api(request):
    return request.param


@pytest.fixture
def guarded(start, vllm, api):
    """`await guarded(stream, fields, **settings)` gives a rig, and an agent whose requests have those fields."""

    async def guarded(stream=True, fields=None, *, tokens=8000, model=vllm, **settings):
        rig = await start(model=model, **settings)
        agent = rig.agent(api, stream)
        limit = "max_output_tokens" if api == "responses" else "max_tokens"
        agent.extra["extra_body"] = {"tools": [TOOLS[api]], limit: tokens, **(fields or {})}
        return rig, agent

    return guarded
