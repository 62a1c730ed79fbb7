"""Which files an agent has changed."""

import asyncio
import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

from services.terminal.context import Terminal
from services.terminal.runtimes.base import Payload
from shared.contracts.base import Call
from shared.contracts.turns import CHANGED_SINCE, Changed, ChangedSince
from shared.secrets import without_secrets
from shared.topic import Topic

topic = Topic[Terminal]()

MAX_PATHS = 1000
_WRITING_TOOLS = {"edit", "multiedit", "notebookedit", "write", "write_file", "replace"}
_PATH_FIELDS = ("file_path", "filePath", "notebook_path")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$", re.MULTILINE)


def edited_paths(payload: Payload, folder: Path) -> list[str]:
    """From the hook that follows a tool call, so an edit that was denied is not among them."""
    match payload:
        case {"tool_response": {"error": error}} if error:
            return []
        case {"hook_event_name": "PostToolUse" | "AfterTool", "tool_name": str(tool), "tool_input": dict(given)}:
            pass
        case {"hook_event_name": "tool.execute.after", "input": {"tool": str(tool), "args": dict(given)}}:
            pass
        case _:
            return []
    if tool.lower() in _WRITING_TOOLS:
        paths = [str(given[field]) for field in _PATH_FIELDS if given.get(field)]
    elif tool in ("apply_patch", "patch"):
        paths = [path for text in given.values() for path in _PATCHED.findall(str(text))]
    else:
        return []
    named = [path for path in dict.fromkeys(paths) if path.isprintable()][:MAX_PATHS]
    return [os.path.realpath(folder / payload.get("cwd", "") / path) for path in named]


def _changed_since(folder: str, since: float) -> bool:
    """Tracked files alone: a log that is always growing is no sign of work."""

    def git(*words: str) -> str:
        command = ["git", "--no-optional-locks", "-C", folder, *words]
        run = subprocess.run(command, capture_output=True, check=True, timeout=8, env=without_secrets())
        return os.fsdecode(run.stdout)

    with suppress(OSError, subprocess.SubprocessError):
        if int(git("log", "-1", "--no-show-signature", "--format=%ct")) > since:
            return True
        changed = git("diff", "HEAD", "--name-only", "--relative", "--diff-filter=d", "-z").split("\0")[:-1]
        return any(Path(folder, name).lstat().st_mtime >= since for name in changed)
    return False


@topic.handles(CHANGED_SINCE)
async def changed_since(terminal: Terminal, request: ChangedSince, call: Call) -> Changed:
    return Changed(changed=await asyncio.to_thread(_changed_since, request.dir, request.since))
