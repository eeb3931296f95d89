"""python -m tests.fuzz [streams|histories] [--seconds N] [--input FILE]"""

import argparse
import subprocess
import sys
from pathlib import Path

import atheris

parser = argparse.ArgumentParser(prog="python -m tests.fuzz")
parser.add_argument("target", nargs="?", choices=["streams", "histories"], help="both, one after the other, if absent")
parser.add_argument("--seconds", type=int, default=120, help="for each target")
parser.add_argument("--input", help="run only this saved input")
options = parser.parse_args()

if not options.target:
    runs = [[sys.executable, "-m", "tests.fuzz", target, *sys.argv[1:]] for target in ("streams", "histories")]
    sys.exit(any([subprocess.call(run) for run in runs]))  # noqa: C419

with atheris.instrument_imports(include=["proxy.dialects", "proxy.breaker"]):
    from tests.fuzz import targets

folder = Path(".cache/fuzz", options.target)
(folder / "corpus").mkdir(parents=True, exist_ok=True)
flags = [f"-max_total_time={options.seconds}", f"-artifact_prefix={folder}/", "-max_len=256", "-len_control=0"]
target = getattr(targets, options.target)
arguments = [sys.argv[0], *flags, "-timeout=20", options.input or str(folder / "corpus")]
atheris.Setup(arguments, lambda data: target(atheris.FuzzedDataProvider(data)))
atheris.Fuzz()
