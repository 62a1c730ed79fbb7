"""What several runtimes do alike."""

import json
import re
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from services.terminal.runtimes.types import Entry, Payload, Reading
from services.terminal.screen import Screen, last_text
from shared.contracts.agents import Reason

Dialogs = list[tuple[str, Reason, str]]
"""Each dialog's pattern, kind and description. The first that matches holds."""

USE_TOOLS = " Prefer the `backline` MCP tools to the `backline` command: they need no permission and no network."
_QUOTA = re.compile(r"(?i)usage limit|quota exceeded|(daily|current|insufficient).quota|out of credits|credit balance")
_PROVIDER = re.compile(
    r"(?i)exceeded retry limit|at capacity|high demand|overloaded|rate ?limit|\b(429|50\d)\b"
    r"|(ServiceUnavailable|InternalServer|APIConnection)Error"
)


def read_without_box(screen: Screen, browsing: str, dialogs: Dialogs) -> Reading:
    """`browsing` matches the footer of a history view or search."""
    if re.search(browsing, " ".join(last_text(screen.rows, 2))):
        return Reading("browsing")
    return name_dialog(last_text(screen.rows, 25), dialogs)


def name_dialog(rows: Iterable[str], dialogs: Dialogs) -> Reading:
    text = "\n".join(rows)
    for pattern, reason, detail in dialogs:
        if re.search(pattern, text):
            return Reading("dialog", reason=reason, detail=detail)
    return Reading("unrecognised")


def failure(error: str) -> Reason | None:
    """For the CLIs that pass on any provider's own words."""
    return "quota" if _QUOTA.search(error) else "provider" if _PROVIDER.search(error) else None


def flags(values: Mapping[str, str | None]) -> list[str]:
    """Joined by `=`, so that a value which starts with a dash is never an option."""
    return [f"{flag}={value}" for flag, value in values.items() if value]


def added_context(payload: Payload, text: str) -> str:
    """The answer that Claude Code, Codex and Gemini CLI all take from a hook."""
    return json.dumps({"hookSpecificOutput": {"hookEventName": payload["hook_event_name"], "additionalContext": text}})


def tool_input(given: object) -> str:
    """A tool's arguments, for a person to read."""
    if not isinstance(given, Mapping):
        return str(given or "")
    if isinstance(command := given.get("command"), str):
        return command
    lines = []
    for name, value in given.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}")
    return "\n".join(lines)


def hook_entries(payload: Payload, prompt: str | None) -> Iterable[Entry]:
    """Claude Code and Codex name these hooks alike."""
    match payload:
        case _ if prompt is not None:
            yield Entry("prompt", prompt)
        case {"hook_event_name": "PreToolUse", "tool_name": str(tool)}:
            yield Entry("tool", tool_input(payload.get("tool_input")), tool)
        case {"hook_event_name": "Stop"}:
            yield Entry("reply", str(payload.get("last_assistant_message") or ""))


def json_line(line: str) -> Payload:
    with suppress(ValueError):
        if isinstance(found := json.loads(line), dict):
            return found
    return {}


def written_at(entry: Payload) -> float | None:
    with suppress(KeyError, TypeError, ValueError):
        return datetime.fromisoformat(entry["timestamp"]).timestamp()
    return None


def write_line(path: Path, message: Payload, answered: bool = False) -> bytes:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(5)
        connection.connect(str(path))
        with suppress(OSError):  # It may have arrived all the same.
            connection.sendall(json.dumps(message).encode() + b"\n")
            return connection.recv(100) if answered else b""
    return b""
