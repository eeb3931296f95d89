"""How each harness is pointed at a server, kept offline and started. `{url}` is the server, without `/v1`."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from tests.harnesses.install import ARCH, CACHE

CLIENTS = Path(__file__).with_name("clients")
CONTEXT = 128_000


@dataclass
class Harness:
    name: str
    program: list[str]
    start: str = ""  # the arguments before a first prompt
    again: str = ""  # and before a later one, where a headless run can continue a conversation
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)  # by their path in the home folder
    chat: list[str] = field(default_factory=list)  # the command for an interactive session
    ready: str = ""  # what that shows once it takes input
    has_tools: bool = True


def _installed(name: str, path: str) -> list[str]:
    return [str(CACHE / name / path)]


def _client(name: str, script: str) -> list[str]:
    return [*_installed(name, "bin/python"), str(CLIENTS / script)]


_OPENAI = {"OPENAI_BASE_URL": "{url}/v1", "OPENAI_API_KEY": "dummy"}

_OPENCODE_CONFIG = {
    "$schema": "https://opencode.ai/config.json",
    "autoupdate": False,
    "share": "disabled",
    "provider": {
        "local": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": "{url}/v1", "apiKey": "dummy"},
            "models": {"mock": {"limit": {"context": CONTEXT, "output": 8000}}},
        }
    },
}
_OPENCODE_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE", "EXTERNAL_SKILLS")
OPENCODE = Harness(
    "opencode",
    _installed("opencode", f"node_modules/opencode-linux-{ARCH}/bin/opencode"),
    start="run -m local/mock",
    again="run -m local/mock -c",
    env={"OPENCODE_PURE": "1", "npm_config_offline": "true"} | {f"OPENCODE_DISABLE_{x}": "1" for x in _OPENCODE_OFF},
    files={".config/opencode/opencode.json": json.dumps(_OPENCODE_CONFIG)},
)

_QWEN_CONFIG = {
    "$version": 4,
    "general": {"enableAutoUpdate": False},
    "privacy": {"usageStatisticsEnabled": False},
    "model": {"generationConfig": {"contextWindowSize": CONTEXT}},
}
QWEN_CODE = Harness(
    "qwen-code",
    _qwen := _installed("qwen-code", "node_modules/.bin/qwen"),
    start="--yolo -p",
    again="--yolo -c -p",
    env=_OPENAI | {"OPENAI_MODEL": "mock"},
    files={".qwen/settings.json": json.dumps(_QWEN_CONFIG)},
    chat=[*_qwen, "--yolo"],
    ready="Type your message",
)

_CODEX_CONFIG = f"""\
model = "mock"
model_provider = "local"
model_context_window = {CONTEXT}
sandbox_mode = "workspace-write"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features.plugins = false
features.apps = false
projects."{{project}}".trust_level = "trusted"

[model_providers.local]
name = "local"
base_url = "{{url}}/v1"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
"""
CODEX = Harness(
    "codex",
    _codex := _installed("codex", "node_modules/.bin/codex"),
    start="exec --skip-git-repo-check",
    again="exec --skip-git-repo-check resume --last",
    env={"OPENAI_API_KEY": "dummy"},
    files={".codex/config.toml": _CODEX_CONFIG},
    chat=_codex,
    ready="Ask Codex",
)

_CLAUDE_STATE = {"hasCompletedOnboarding": True, "projects": {"{project}": {"hasTrustDialogAccepted": True}}}
_CLAUDE = _installed("claude-code", f"node_modules/@anthropic-ai/claude-code-linux-{ARCH}/claude")
_CLAUDE += ["--permission-mode", "default", "--allowedTools", "Bash", "--model", "mock"]
CLAUDE_CODE = Harness(
    "claude-code",
    _CLAUDE,
    start="-p",
    again="-c -p",
    env={
        "ANTHROPIC_AUTH_TOKEN": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_CONTEXT_TOKENS": str(CONTEXT),
    },
    files={
        ".claude.json": json.dumps(_CLAUDE_STATE),
        ".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": "{url}"}}),
    },
    chat=_CLAUDE,
    ready="for shortcuts",
)

_PI_PROVIDER = {
    "baseUrl": "{url}/v1",
    "api": "openai-completions",
    "apiKey": "dummy",
    "models": [{"id": "mock", "contextWindow": CONTEXT}],
}
PI = Harness(
    "pi",
    _installed("pi", "node_modules/.bin/pi"),
    start="--model local/mock -p",
    again="--model local/mock -c -p",
    env={"PI_OFFLINE": "1", "PI_TELEMETRY": "0"},
    files={
        ".pi/agent/models.json": json.dumps({"providers": {"local": _PI_PROVIDER}}),
        # By default it keeps more than these short histories hold, and so would never compact.
        ".pi/agent/settings.json": json.dumps({"compaction": {"keepRecentTokens": 1}}),
    },
)

_HERMES_CONFIG = {
    "model": {
        "provider": "custom",
        "base_url": "{url}/v1",
        "api_key": "dummy-key",
        "default": "mock",
        "context_length": CONTEXT,
    },
    "model_catalog": {"enabled": False},
    "security": {"tirith_enabled": False, "allow_lazy_installs": False},
}
HERMES = Harness(
    "hermes",
    _hermes := _installed("hermes", "bin/hermes"),
    start="chat -Q -q",
    again="chat -c -Q -q",
    files={
        ".hermes/config.yaml": json.dumps(_HERMES_CONFIG),
        ".hermes/models_dev_cache.json": '{"none": {}}',  # a fresh cache keeps it from fetching one
    },
    chat=[*_hermes, "chat"],
    ready="Welcome to Hermes",
)

_DSH_PATCH = f"""\
- id: agent-default-model
  config: {{provider: local, model: mock}}
- id: llm-pi-ai
  config:
    providers:
      local:
        api: openai-completions
        baseURL: {{url}}/v1
        apiKeyEnv: LOCAL_API_KEY
        models: [{{id: mock, contextWindow: {CONTEXT}, maxTokens: 8000}}]
"""
DSH = Harness(
    "dsh",
    _installed("dsh", "bin/dsh"),
    start="--profile headless --patch ../home/local.yml",
    env={"DSH_HOME": "{home}/.dsh", "DSH_TELEMETRY_DISABLED": "1", "LOCAL_API_KEY": "dummy"},
    files={"local.yml": _DSH_PATCH},
    chat=_client("dsh", "with_dsh.py"),
    ready="Ready.",
)

AIDER = Harness(
    "aider",
    [*_installed("aider", "bin/aider"), "--no-git", "--yes-always", "--no-analytics", "--no-check-update"],
    start="--no-show-model-warnings --model openai/mock --message",
    env={"LITELLM_LOCAL_MODEL_COST_MAP": "True"},
    files={".env": "OPENAI_API_BASE={url}/v1\nOPENAI_API_KEY=dummy\n"},
    has_tools=False,
)

_NO_TRACING = {"OPENAI_AGENTS_DISABLE_TRACING": "1"}
LIBRARIES = (
    Harness("openai-agents", _client("openai-agents", "with_openai_agents.py"), env=_OPENAI | _NO_TRACING),
    Harness("langchain", _client("langchain", "with_langchain.py"), env=_OPENAI),
    Harness("pydantic-ai", _client("pydantic-ai", "with_pydantic_ai.py"), env=_OPENAI),
)

HARNESSES = {each.name: each for each in (OPENCODE, QWEN_CODE, CODEX, CLAUDE_CODE, PI, HERMES, DSH, AIDER, *LIBRARIES)}
