"""A scratch home as each CLI's user would have left it: signed in to the stand-in model, with telemetry off."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

MADE_UP_KEY = "sk-ant-" + "0" * 40

Variables = dict[str, str]


def prepare(runtimes: Iterable[str], home: Path, model_url: str, trusted: Sequence[Path]) -> Variables:
    """Returns what the CLIs need in their environment, besides `HOME`."""
    # Whatever else they would fetch ends at the stand-in, which refuses it.
    variables = {"HTTPS_PROXY": model_url, "NO_PROXY": "127.0.0.1,localhost"}
    for runtime in runtimes:
        variables |= HOMES[runtime](home, model_url, trusted)
    return variables


def _write(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def _claude(home: Path, url: str, trusted: Sequence[Path]) -> Variables:
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [MADE_UP_KEY[-20:]]},
        "projects": {str(folder): {"hasTrustDialogAccepted": True} for folder in trusted},
    }
    _write(home / ".claude.json", state)
    off = ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
    return {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": MADE_UP_KEY, **dict.fromkeys(off, "1")}


def _codex(home: Path, url: str, trusted: Sequence[Path]) -> Variables:
    _write(
        home / ".codex" / "config.toml",
        'model_provider = "standin"\ncheck_for_update_on_startup = false\n'
        "analytics.enabled = false\nfeatures.plugins = false\n"
        f'[model_providers.standin]\nname = "standin"\nbase_url = "{url}/v1"\n'
        'wire_api = "responses"\nenv_key = "STANDIN_KEY"\n'
        + "".join(f'[projects.{json.dumps(str(folder))}]\ntrust_level = "trusted"\n' for folder in trusted),
    )
    return {"STANDIN_KEY": "made-up"}


def _gemini(home: Path, url: str, trusted: Sequence[Path]) -> Variables:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
        "model": {"name": "gemini-2.5-flash"},  # With none, it first asks a model which model to use.
    }
    _write(home / ".gemini" / "settings.json", settings)
    _write(home / ".gemini" / "trustedFolders.json", dict.fromkeys(map(str, trusted), "TRUST_FOLDER"))
    return {"GEMINI_API_KEY": "made-up", "GOOGLE_GEMINI_BASE_URL": url}


def _opencode(home: Path, url: str, trusted: Sequence[Path]) -> Variables:
    folder = home / ".config" / "opencode"
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "made-up"},
        "models": {"main": {}, "other": {}, "errands": {}},
    }
    config = {
        "$schema": "https://opencode.ai/config.json",  # Or it adds this itself.
        "provider": {"standin": provider},
        "model": "standin/main",
        "small_model": "standin/errands",
        "autoupdate": False,
        "share": "disabled",
    }
    _write(folder / "opencode.json", config)
    # Without these it tries to install its package for plugins, for half a minute.
    _write(folder / "package-lock.json", {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}})
    (folder / "node_modules").mkdir(exist_ok=True)
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return {f"OPENCODE_DISABLE_{what}": "1" for what in off}


def _aider(home: Path, url: str, trusted: Sequence[Path]) -> Variables:
    off = ("analytics", "check-update", "gitignore", "show-model-warnings", "show-release-notes", "git")
    config = {"model": "openai/main", "weak-model": "openai/errands", "edit-format": "diff", "map-tokens": 0}
    _write(home / ".aider.conf.yml", config | dict.fromkeys(off, False))
    limits = {"max_input_tokens": 1_000_000, "max_output_tokens": 8000, "litellm_provider": "openai", "mode": "chat"}
    _write(home / ".aider.model.metadata.json", {f"openai/{name}": limits for name in ("main", "other", "errands")})
    return {"OPENAI_API_KEY": "made-up", "OPENAI_API_BASE": f"{url}/v1", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}


HOMES: dict[str, Callable[[Path, str, Sequence[Path]], Variables]] = {
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "opencode": _opencode,
    "aider": _aider,
}
