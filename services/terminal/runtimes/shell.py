"""The user's own shell. It would run anything pasted into it, so messages are only printed."""

import os
import re

from services.terminal.runtimes.base import Reading, Runtime, Setup
from services.terminal.screen import Box, Screen

_PROMPT = re.compile(r".*?[$#%>❯](?: |$)")


class Shell(Runtime):
    name = "shell"
    install = "export SHELL=/bin/sh"
    pasted = False
    warm_up = 0.05

    def program(self) -> str:
        return os.environ.get("SHELL") or "sh"

    def command(self, setup: Setup) -> list[str]:
        return [setup.program]

    def read(self, screen: Screen) -> Reading:
        if not any(screen.rows):
            return Reading("starting")
        # A prompt with none of the usual signs counts as empty, which is safe: printing alters no draft.
        row = screen.rows[screen.cursor_y][: screen.cursor_x]  # Beyond the cursor there may be a right-hand prompt.
        draft = row[prompt.end() :].strip() if (prompt := _PROMPT.match(row)) else ""
        return Reading("prompt", Box(draft, empty=not draft))


RUNTIME = Shell()
