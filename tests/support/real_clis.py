"""The real CLIs, from `.tools`, in a scratch home and on the stand-in model."""

import shutil
from pathlib import Path

from backline.trial import homes
from tests.support.hub import write_script

TOOLS = Path(__file__).parents[2] / ".tools"
MODULES = TOOLS / "clis" / "node_modules"
PROGRAMS = {
    "claude": "clis/node_modules/@anthropic-ai/claude-code-*/claude",
    "codex": "clis/node_modules/@openai/codex-*/vendor/*/bin/codex",
    "gemini": "clis/node_modules/@google/gemini-cli/bundle/gemini.js",
    "opencode": "clis/node_modules/opencode-*/bin/opencode",
    "aider": "aider/bin/aider",
}


def program(name):
    found = sorted(TOOLS.glob(PROGRAMS[name]))
    assert found, f"{name} is not installed; run ./scripts/test"
    return str(found[0])  # npm may also install a musl build, which sorts later.


def install(bin_folder, home, model_url, trusted, names=("claude", "codex")):
    """Put them on the PATH, configure them as a user would have, and return the variables they need."""
    for name in names:
        write_script(bin_folder / name, [shutil.which("node"), program(name)] if name == "gemini" else [program(name)])
    return homes.prepare(names, home, model_url, trusted) | {"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "true"}
