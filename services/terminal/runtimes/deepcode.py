"""Deep Code, from its documentation and published source. It has never been run, so it is asked for little."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from services.terminal.runtimes.base import Reading, Runtime, Session, Setup
from services.terminal.runtimes.common import json_line
from services.terminal.screen import Screen, find_box, last_text
from shared.errors import Invalid

_PLACEHOLDER = re.compile(r"\[paste #\d+ [^\]]+\]")


def _asks_first(*folders: Path) -> bool:
    """The first folder whose settings name a default decides."""
    for folder in folders:
        with suppress(OSError, ValueError, KeyError, TypeError):
            return bool(json.loads((folder / "settings.json").read_bytes())["permissions"]["defaultMode"] == "askAll")
    return False


class DeepCode(Runtime):
    name = "deepcode"
    install = "npm install -g @vegamo/deepcode-cli"
    verified = hooked = False
    warm_up = 1
    before_enter = 0.1
    interrupt_keys = ("Escape",)
    skill_folders = (".agents/skills", ".deepcode/skills")
    takes = ("model", "effort", "endpoint")
    efforts = ("high", "max")
    permission_modes: ClassVar[Mapping[str, tuple[str, ...]]] = {"ask": (), "bypass": ()}
    default_config = ".deepcode"

    def command(self, setup: Setup) -> list[str]:
        config = self.config_folder(setup)
        if setup.options.permission_mode != "bypass" and not _asks_first(setup.dir / ".deepcode", config):
            raise Invalid(
                "Deep Code approves every tool unless its settings say otherwise. Set `permissions.defaultMode` to "
                f"`askAll` in {config / 'settings.json'}, or start it with `--permission-mode bypass`."
            )
        return [setup.program, *setup.options.arguments]

    def environment(self, setup: Setup) -> dict[str, str]:
        options = setup.options
        chosen = {"MODEL": options.model, "REASONING_EFFORT": options.effort, "BASE_URL": options.endpoint}
        return {f"DEEPCODE_{name}": value for name, value in chosen.items() if value}

    def read(self, screen: Screen) -> Reading:
        # Only at rest does it put the cursor in its box, and offer to send.
        if (layout := find_box(screen, ">")) and any(row.lstrip().startswith("enter send") for row in layout.below):
            return Reading("prompt", layout.box)
        if re.search("esc interrupt|ctrl\\+o view output", " ".join(last_text(screen.rows, 4))):
            return Reading("busy")
        return Reading("unrecognised")

    def is_placeholder(self, shown: str, text: str) -> bool:
        return bool(_PLACEHOLDER.fullmatch(shown))

    def transcripts(self, session: Session) -> Iterable[Path]:
        return session.config.glob("projects/*/*.jsonl")

    def recorded_prompts(self, line: str) -> Iterable[str]:
        match json_line(line):
            case {"role": "user", "content": str(text)}:
                yield text


RUNTIME = DeepCode()
