"""`loopbreak check`: the policy in force, and whether the upstream answers."""

import asyncio

import yaml

from proxy.config.settings import Settings
from proxy.conversation.text import one_line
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
    client = upstream.Upstream()
    try:
        async with asyncio.timeout(5):
            response = await client.ask(url, "GET", b"/v1/models", [], b"")
            await response.aclose()
    except upstream.FAILURES as error:
        return False, upstream.unreachable(url, error)
    finally:
        await client.close()
    if response.status_code == 404:
        return True, upstream.not_found(url, b"/v1/models")
    return True, f"The upstream at {upstream.shown(url)} answers: HTTP {response.status_code} for /v1/models."
