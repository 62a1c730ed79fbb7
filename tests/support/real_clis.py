"""The real Claude Code and Codex, from `.tools`, in a scratch home and on the stand-in model."""

import json
from pathlib import Path

from tests.support.hub import write_script

MODULES = Path(__file__).parents[2] / ".tools" / "clis" / "node_modules"
MADE_UP_KEY = "sk-ant-" + "0" * 40
PROGRAMS = {"claude": "@anthropic-ai/claude-code-*/claude", "codex": "@openai/codex-*/vendor/*/bin/codex"}


def program(name):
    found = sorted(MODULES.glob(PROGRAMS[name]))
    assert found, f"{name} is not installed; run ./scripts/test"
    return str(found[0])  # Older npm also installs a musl build, which sorts later.


def install(bin_folder, home, model_url, trusted):
    """Put both on the PATH, configure them as a user would have, and return the variables they need."""
    write_script(bin_folder / "claude", [program("claude")])
    write_script(bin_folder / "codex", [program("codex")])
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [MADE_UP_KEY[-20:]]},
        "projects": {str(folder): {"hasTrustDialogAccepted": True} for folder in trusted},
    }
    (home / ".claude.json").write_text(json.dumps(state))
    (home / ".codex").mkdir()
    (home / ".codex" / "config.toml").write_text(
        'model_provider = "standin"\ncheck_for_update_on_startup = false\napproval_policy = "on-request"\n'
        "analytics.enabled = false\nfeatures.plugins = false\n"
        f'[model_providers.standin]\nname = "standin"\nbase_url = "{model_url}/v1"\n'
        'wire_api = "responses"\nenv_key = "STANDIN_KEY"\n'
        + "".join(f'[projects."{folder}"]\ntrust_level = "trusted"\n' for folder in trusted)
    )
    return {
        "ANTHROPIC_BASE_URL": model_url,
        "ANTHROPIC_API_KEY": MADE_UP_KEY,
        # Whatever else they would fetch ends at the stand-in, which refuses it.
        "HTTPS_PROXY": model_url,
        "NO_PROXY": "127.0.0.1",
        "STANDIN_KEY": "made-up",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "true",
    }
