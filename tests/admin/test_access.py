"""Prompts and code are behind the token, and the token stays with us."""

import pytest
from aiohttp import web

from proxy.cli.demo.model import Model

ROUTES = [
    ("GET", "api"),
    ("GET", "api/status"),
    ("GET", "api/conversations"),
    ("GET", "api/conversations?limit=none"),
    ("GET", "api/conversations/job"),
    ("GET", "%61pi/incidents"),
    ("GET", "api/openapi.json"),
    ("POST", "api/conversations/job/stop"),
    ("POST", "api/conversations/job/allow"),
    ("OPTIONS", "api/conversations/job/stop"),
]


async def test_the_api_needs_the_token(watched, http):
    rig = await watched()
    agent = rig.agent(headers={"x-session-id": "job"})
    await agent.work(limit=1)

    for given in ("", "Bearer", "Bearer wrong", f"Basic {rig.token}", f"Bearer {rig.token}x", "Bearer é"):
        for method, path in ROUTES:
            headers = {"Authorization": given.encode(), "Origin": "http://example.com"}
            response = await http.request(method, f"{rig.url}/_loopbreak/{path}", headers=headers)
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
            assert "access-control-allow-origin" not in response.headers
    assert not (await agent.ask()).refused


@pytest.mark.parametrize("given", ["Bearer", "Bearer None"])
async def test_with_no_token_nobody_gets_in(start, http, given):
    rig = await start()

    assert (await http.get(f"{rig.url}/_loopbreak/api/incidents", headers={"Authorization": given})).status_code == 401


async def test_what_is_open_holds_nobodys_text(watched, http):
    rig = await watched()
    await rig.agent(prompt="The secret plan.").work()

    for path in ("", "/", "/health", "/metrics", "/api.js", "/base.css", "/icon.svg"):
        response = await http.get(f"{rig.url}/_loopbreak{path}", follow_redirects=True)
        assert response.status_code == 200
        assert not any(text in response.text for text in ("secret plan", "db.yaml", rig.token))
        assert "default-src 'none'" in response.headers["content-security-policy"]
    assert (await http.get(f"{rig.url}/_loopbreak/..%2fadmin.py")).status_code == 404


async def test_our_routes_are_ours_under_a_profile_too(watched, http):
    rig = await watched(profiles={"ci": {}})
    url = f"{rig.url}/_profile/ci/_loopbreak/api/conversations"

    assert (await http.get(url)).status_code == 401
    assert (await rig.api.get(url)).json()["conversations"] == []


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/_profile/ci/api/chat", "/v1/_loopbreak/api/incidents"])
async def test_the_token_never_goes_upstream(watched, http, path):
    seen = []

    class Listening(Model):
        async def handle(self, request):
            seen.append(str(request.raw_headers))
            return web.Response()

    rig = await watched(model=Listening(None), profiles={"ci": {}})
    for name, value in (("Authorization", "Bearer {}"), ("Authorization", "bearer  {}"), ("x-api-key", "{}")):
        await http.post(rig.url + path, json={"messages": []}, headers={name: value.format(rig.token)})
    await http.post(rig.url + path, json={"messages": []}, headers={"Authorization": "Bearer the-models-key"})

    assert [(rig.token in headers, "the-models-key" in headers) for headers in seen] == [(False, False)] * 3 + [
        (False, True)
    ]
