"""Runs Apprise, as a process of its own. Its plugins would add 17 MB to the proxy, and a hung one cannot be stopped.

Reads `{"urls": […], "message": {"title": …, "body": …} or null}`. Prints what went wrong with each URL, or null.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import apprise


def _deliver(service: apprise.NotifyBase | None, message: dict[str, str] | None) -> str | None:
    if service is None:
        return "Apprise does not accept this URL, or its service needs a package that is not installed"
    if message is None:
        return None
    sent = apprise.Apprise(service).notify(
        message["body"], message["title"], apprise.NotifyType.WARNING, body_format=apprise.NotifyFormat.TEXT
    )
    # Apprise's own account of a failure can quote the URL.
    return None if sent else "the service could not be reached, or did not take the message"


def main() -> None:
    job = json.load(sys.stdin)
    asset = apprise.AppriseAsset(app_id="loopbreak", app_desc="loopbreak", default_service_retry=2)
    services = [apprise.Apprise.instantiate(url, asset) for url in job["urls"]]
    with ThreadPoolExecutor(len(services)) as threads:
        problems = list(threads.map(lambda service: _deliver(service, job["message"]), services))
    print(f"\n{json.dumps(problems)}")  # on a line of its own, as a plugin may print too


if __name__ == "__main__":
    main()
