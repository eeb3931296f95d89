"""A chat with DeepSeek Harness through its SDK. Its headless profile exits before a goal's next round."""

import os
import sys

from deepseek_harness import DeepSeekHarness

home = os.environ["HOME"]
options = {"provider": "local", "model": "mock", "patches": (f"{home}/local.yml",), "dsh_home": f"{home}/.dsh"}
with DeepSeekHarness(**options, initialize_timeout_seconds=200) as harness:
    session = harness.start_session()
    print("Ready.", flush=True)
    for line in sys.stdin:
        print(session.run(line.strip()).final_response, flush=True)
