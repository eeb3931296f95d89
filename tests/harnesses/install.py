"""Install pinned packages, each set in a folder of its own. This is the only step that uses the network."""

import platform
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".cache" / "harnesses"
ARCH = "arm64" if platform.machine() == "aarch64" else "x64"

# Install scripts are not run, so native programs come from their platform's package.
NPM = {
    "node": [f"node-linux-{ARCH}@24.24.0"],
    "opencode": [f"opencode-linux-{ARCH}@1.19.5"],
    "qwen-code": ["@qwen-code/qwen-code@0.24.4"],
    "codex": ["@openai/codex@0.177.3"],
    "pi": ["@earendil-works/pi-coding-agent@1.10.0"],
    "claude-code": [f"@anthropic-ai/claude-code-linux-{ARCH}@2.1.358"],
}
PIP = {
    "hermes": ["hermes-agent==0.19.0"],
    "aider": ["aider-chat==0.86.2"],
    "dsh": ["deepseek-harness-sdk==0.2.1rc2"],
    "openai-agents": ["openai-agents==0.28.0"],
    "langchain": ["langchain==1.7.1", "langchain-openai==1.8.11"],
    "pydantic-ai": ["pydantic-ai-slim[openai]==2.82.0"],
}


def install(name: str) -> None:
    folder = CACHE / name
    packages = (NPM | PIP)[name]
    stamp = folder / "installed"
    if stamp.exists() and stamp.read_text().split() == packages:
        return
    print("Installing", *packages, file=sys.stderr)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if name in NPM:
        quiet = ["--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(["npm", "install", "--prefix", folder, "--ignore-scripts", *quiet, *packages], check=True)
    else:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        quiet = ["--quiet", "--disable-pip-version-check"]
        subprocess.run([folder / "bin" / "pip", "install", "--no-compile", *quiet, *packages], check=True)
    stamp.write_text("\n".join(packages))
