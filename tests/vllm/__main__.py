"""Sets up vLLM in .cache/vllm, unless VLLM_VENV names a venv that has it, and runs these tests."""

import os
import subprocess
import sys

from tests.vllm.server import HERE, VENV

if not os.environ.get("VLLM_VENV") and not (VENV / ".ready").exists():
    print(f"Installing vLLM in {VENV}. This takes some minutes.", flush=True)
    if subprocess.run([HERE / "setup.sh", VENV], env=os.environ | {"PYTHON": sys.executable}).returncode:
        sys.exit("Could not install vLLM.")
sys.exit(subprocess.run([sys.executable, "-m", "pytest", "-q", HERE, *sys.argv[1:]]).returncode)
