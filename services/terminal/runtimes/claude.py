"""Claude Code."""

import json
import os
import re
import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from services.terminal.runtimes.base import Payload, Reading, Runtime, Setup, Signal, read_without_box
from services.terminal.screen import Screen, find_box, last_entry
from shared.contracts.agents import Reason
from shared.secrets import write_private

HOOKS = (
    "SessionStart",
    "UserPromptSubmit",
    "PermissionRequest",
    "PostToolUse",
    "Stop",
    "StopFailure",
    "PreCompact",
    "PostCompact",
)
ALLOWED = ("Bash(backline tell:*)", "Bash(backline inbox:*)", "Bash(backline status:*)")
BROWSING = "Showing detailed transcript|search prompts:"
DIALOGS: list[tuple[str, Reason, str]] = [
    (r"(?i)trust this (folder|repository)", "question", "Claude Code asks whether to trust this folder."),
    (r"Do you want to use this API key\?", "question", "Claude Code asks whether to use an API key."),
    (r"Select login method|Paste code here", "question", "Claude Code asks you to sign in."),
    (r"Choose the text style", "question", "Claude Code asks its first-run questions."),
    (r"Ready to code\?|Exit plan mode\?|❯ 1\. Yes, and use auto mode", "plan", "A plan waits for approval."),
    (r"Do you want to .*\?\n❯? ?1\. Yes", "permission", "A tool waits for permission."),
    (r"(?i)esc to (cancel|exit|close|go back)|enter to (confirm|continue|select)", "question", "A dialog is open."),
]
_ENTRY = re.compile(r"\S|  ⎿ (?!\s*Tip:)")
_SPINNER = re.compile(r"[·✢✳✶✻✽*] \S[^…]{0,60}…")
_ENDED = re.compile(r"[∷⎿●] (Interrupted|API Error|Credit balance|You.ve hit your|.{0,30}limit reached)")
_QUOTA = re.compile(r"(?i)credit balance|usage limit|hit your|limit reached")
_PROVIDER = re.compile(r"API Error.*(\b429\b|\b5\d\d\b|capacity)")
_PLACEHOLDER = re.compile(r"\[Pasted text #\d+(?: \+(\d+) lines?)?\]")
_WRAPPER = re.compile(r"\s*<pasted_content[^>]*>")
_ASKS: dict[str, tuple[Reason, str]] = {
    "AskUserQuestion": ("question", "It asks a question."),
    "ExitPlanMode": ("plan", "A plan waits for approval."),
}


def _failure(text: str) -> Reason | None:
    return "quota" if _QUOTA.search(text) else "provider" if _PROVIDER.search(text) else None


def _unwrapped(prompt: str) -> str:
    return prompt[wrapper.end() :] if (wrapper := _WRAPPER.match(prompt)) else prompt


def _home() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()


def _write_to(path: str, line: bytes) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(5)
        connection.connect(path)
        with suppress(OSError):  # It may have arrived all the same.
            connection.sendall(line)


class Claude(Runtime):
    name = "claude"
    install = "npm install -g @anthropic-ai/claude-code"
    warm_up = 0.5  # Any sooner, and it loses about half of the Enters.

    def command(self, setup: Setup) -> list[str]:
        hook = [{"hooks": [{"type": "command", "command": setup.hook_command}]}]
        settings = setup.folder / "settings.json"
        write_private(settings, json.dumps({"hooks": dict.fromkeys(HOOKS, hook), "permissions": {"allow": ALLOWED}}))
        return [setup.program, "--settings", str(settings), "--append-system-prompt", setup.brief]

    def read(self, screen: Screen) -> Reading:
        if not (layout := find_box(screen, "❯")):
            return read_without_box(screen, BROWSING, DIALOGS)
        spinning = _SPINNER.match(last_entry(layout.above[-8:], _ENTRY))
        if spinning or any("esc to interrupt" in row for row in layout.below):
            return Reading("busy", layout.box)
        if any("Jump to bottom" in row and "↓" in row for row in layout.above[-3:]):
            return Reading("prompt", layout.box, scrolled=True)
        last = last_entry(layout.above, _ENTRY)
        if not _ENDED.match(last):
            return Reading("prompt", layout.box)
        return Reading("prompt", layout.box, _failure(last), last[2:], turn_ended=True)

    def is_placeholder(self, shown: str, text: str) -> bool:
        folded, breaks = _PLACEHOLDER.fullmatch(shown), text.count("\n")
        # It measures in UTF-16, with a tab as four spaces.
        long = breaks > 0 or len(text.replace("\t", "    ").encode("utf-16-le")) > 2 * 800
        return bool(folded and long and int(folded[1] or 0) == breaks)

    def keyless(self, transcript: Path, signal: Signal | None, text: str) -> Callable[[], None] | None:
        """Its inbox socket. The model is told that the text came from another session."""
        line = json.dumps({"type": "user", "message": {"role": "user", "content": text}}).encode() + b"\n"
        for file in (_home() / "sessions").glob("*.json"):
            with suppress(OSError, ValueError, KeyError):
                if (session := json.loads(file.read_text()))["sessionId"] == transcript.stem:
                    return partial(_write_to, session["messagingSocketPath"], line)
        return None

    def signal(self, payload: Payload) -> Signal | None:
        event = payload.get("hook_event_name")
        if event == "PermissionRequest":
            tool = str(payload.get("tool_name"))
            return Signal(event, "waiting_for_human", *_ASKS.get(tool, ("permission", f"It asks to use {tool}.")))
        if "agent_id" in payload:  # Suggestions and compaction run as subagents, even after Stop.
            return None
        match event:
            case "UserPromptSubmit":
                return Signal(event, "busy")
            case "PostToolUse":
                return Signal(event, "busy", only_in_turn=True)
            case "PreCompact" | "PostCompact" if payload.get("trigger") == "manual":
                return Signal(event, "busy" if event == "PreCompact" else "idle")
            case "SessionStart" if payload.get("source") != "compact":
                return Signal(event, "idle", settle=self.warm_up)
            case "Stop":
                return Signal(event, "idle")
            case "StopFailure":
                said = str(payload.get("last_assistant_message") or payload.get("error"))[:500]
                quota = payload.get("error") == "billing_error" or _failure(said) == "quota"
                return Signal(event, "blocked", "quota" if quota else "provider", said)
        return None

    def prompt(self, payload: Payload) -> str | None:
        if payload.get("hook_event_name") != "UserPromptSubmit":
            return None
        return _unwrapped(str(payload.get("prompt")))

    def transcripts(self, folder: str) -> Iterable[Path]:
        return (_home() / "projects").glob(re.sub(r"[^a-zA-Z0-9]", "-", folder)[:200] + "*/*.jsonl")

    def recorded_prompts(self, entry: Payload) -> Iterable[str]:
        match entry:
            case {"type": "user", "message": {"content": str(text) | [{"type": "text", "text": str(text)}, *_]}}:
                yield _unwrapped(text)


RUNTIME = Claude()
