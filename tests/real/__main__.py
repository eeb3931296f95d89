"""Checks the proxy in front of real model servers, with a real model and the vendors' SDKs.

LLAMA_SERVER, GGUF and OLLAMA name your own binaries and model. What is not named is set up in .cache/real.
"""

import argparse
import os
import signal
import sys
import textwrap

import httpx

from tests.real import servers
from tests.real.checks import CHECKS, Failed, Route
from tests.real.clients import APIS


def _run(name: str, route: Route) -> list[bool]:
    print(f"\n  {route.api.route}")
    outcomes = []
    for check in CHECKS:
        if check.only not in (None, name):
            continue
        for stream in (False, True):
            try:
                passed, line = True, check.run(route, stream)
            except Failed as failure:
                passed, line = False, str(failure)
            except Exception as error:
                passed, line = False, f"{type(error).__name__}: {error}"
            print(f"  {'ok' if passed else 'FAIL':4} {check.name:14}  {'streamed' if stream else 'whole':8}  {line}")
            outcomes.append(passed)
    return outcomes


def _title(server: str, is_ollama: bool) -> str:
    about = httpx.get(server + ("/api/version" if is_ollama else "/props"), trust_env=False).json()
    if is_ollama:
        return f"Ollama {about['version']}"
    return f"llama-server {about.get('build_info', '')} with {os.path.basename(about.get('model_path', ''))}"


def main() -> int:
    parser = argparse.ArgumentParser("python -m tests.real", description=__doc__)
    parser.add_argument("apis", nargs="*", metavar="API", help=f"any of {', '.join(APIS)} (default: all)")
    names = parser.parse_args().apis or list(APIS)
    if unknown := [name for name in names if name not in APIS]:
        parser.error(f"no such API: {', '.join(unknown)}. Choose from {', '.join(APIS)}.")
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the servers are stopped
    os.environ["NO_PROXY"] = "127.0.0.1"

    outcomes, refusal = [], ""
    for start, is_ollama in (servers.llama_server, False), (servers.ollama, True):
        if not (served := [name for name in names if (name == "ollama") == is_ollama]):
            continue
        with start() as server, servers.proxy(server) as refusing:
            print(f"\n{_title(server, is_ollama)}")
            for name in served:
                route = Route(APIS[name], server, refusing)
                outcomes += _run(name, route)
                refusal = refusal or route.refusal
    if refusal:
        print(f"\nThe refusal in full:\n{textwrap.indent(textwrap.fill(refusal, 110), '  ')}")
    print(f"\n{sum(outcomes)} of {len(outcomes)} checks passed.")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
