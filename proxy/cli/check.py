"""`loopbreak check`: the policy in force, and whether the upstream answers."""

import asyncio

import httpx
import yaml

from proxy.config.settings import Settings
from proxy.conversation.text import one_line
from proxy.report import outbound
from proxy.server import upstream


def check(settings: Settings, model: str | None, profile: str) -> int:
    """Returns the exit status: 1 if the upstream does not answer."""
    policy, glob = settings.policy_for(model, profile)
    if model is None:
        globs = ", ".join(f'"{glob}"' for glob in settings.globs(profile))
        heading = "The policy for every model" + (f" but {globs}, which --model NAME shows" if globs else "")
    else:
        heading = f"The policy for {model}: " + (f'it matches "{glob}"' if glob else "no glob under models matches")
    shown = policy.model_dump(mode="json", exclude={"judge": {"api_key"}})
    print(f"# {one_line(heading, 500)}\n{yaml.safe_dump(shown, sort_keys=False, default_flow_style=None)}")
    answers, said = asyncio.run(_probe(settings.upstream_for(profile)))
    print(f"# {said}")
    return 0 if answers else 1


async def _probe(url: str) -> tuple[bool, str]:
    try:
        async with outbound.client(5) as client, client.stream("GET", f"{upstream.root(url)}/v1/models") as response:
            status = response.status_code
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        return False, upstream.unreachable(url, error)
    if status == 404:
        return True, upstream.not_found(url, b"/v1/models")
    return True, f"The upstream at {upstream.shown(url)} answers: HTTP {status} for /v1/models."
