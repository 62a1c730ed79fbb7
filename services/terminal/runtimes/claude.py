"""Claude Code."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar

from services.terminal import shipped_skills
from services.terminal.runtimes.base import Entry, Payload, Reading, Runtime, Session, Setup, Signal, Usage
from services.terminal.runtimes.common import (
    Dialogs,
    added_context,
    flags,
    hook_entries,
    json_line,
    read_without_box,
    tool_input,
    write_line,
    written_at,
)
from services.terminal.runtimes.dialogs import Menu, read_menu
from services.terminal.screen import Screen, find_box, last_entry
from shared.contracts.agents import Reason
from shared.secrets import write_private

HOOKS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "StopFailure",
    "PreCompact",
    "PostCompact",
)
COMMANDS = (
    *("tell", "reply", "inbox", "status", "issue", "room post"),
    *("report", "updates", "notify person", "told", "board", "ledger skill"),
)
ALLOWED = (*(f"Bash(backline {words}:*)" for words in COMMANDS), "mcp__backline")
BROWSING = "Showing detailed transcript|search prompts:"
DIALOGS: Dialogs = [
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
    if wrapper := _WRAPPER.match(prompt):
        return re.sub(r"</pasted_content[^>]*>\s*$", "", prompt[wrapper.end() :]).strip()
    return prompt


def _send(inbox: Path, message: Payload) -> None:
    write_line(inbox, message)


def _is_running(pid: int) -> bool:
    """A killed session leaves its file behind, with the id of the conversation that was then resumed."""
    with suppress(OSError):
        os.kill(pid, 0)
        return True
    return False


class Claude(Runtime):
    name = "claude"
    install = "npm install -g @anthropic-ai/claude-code"
    tested_version = "2.1.358"
    steerable = resumable = True
    warm_up = 0.5  # Any sooner, and it loses about half of the Enters.
    interrupt_keys = ("Escape",)
    skill_folders = (".claude/skills",)
    prompt_hook, tool_hook = "UserPromptSubmit", "PreToolUse"
    tool_names: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "Bash": ("Monitor", "PowerShell"),  # These run commands too.
        "Edit": ("MultiEdit", "NotebookEdit"),
        "Task": ("Agent",),
    }
    self_prompting_tools = ("CronCreate", "ScheduleWakeup")
    takes = ("model", "effort", "config", "endpoint")
    efforts = ("low", "medium", "high", "xhigh", "max")
    # Left to itself it starts in auto mode, where a model approves in the person's place.
    permission_modes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "ask": ("--permission-mode", "manual"),
        "edits": ("--permission-mode", "acceptEdits"),
        "plan": ("--permission-mode", "plan"),
        "auto": ("--permission-mode", "auto"),
        "bypass": ("--permission-mode", "bypassPermissions"),
    }
    config_variable, default_config = "CLAUDE_CONFIG_DIR", ".claude"
    approving = r"Yes$|Yes, manually approve|Yes, and switch to default"
    # "Don't ask again" is for good: it is saved in the project's settings.
    approving_for_conversation = r"(?s)Yes,(?! and don.t ask).*this\ssession"
    writing_in = r"Type something|Tell Claude what to change"

    def command(self, setup: Setup) -> list[str]:
        hook = [{"hooks": [{"type": "command", "command": setup.hook_command}]}]
        settings, tools, options = setup.folder / "settings.json", setup.folder / "tools.json", setup.options
        allowed = [*ALLOWED, f"Read(/{setup.keep}/attachments/**)"]  # Two slashes start a full path.
        write_private(settings, json.dumps({"hooks": dict.fromkeys(HOOKS, hook), "permissions": {"allow": allowed}}))
        server = {"type": "http", "url": setup.tools_url, "headers": {"Authorization": "Bearer ${BACKLINE_TOKEN}"}}
        write_private(tools, json.dumps({"mcpServers": {"backline": server}}))
        return [
            *(setup.program, "--mcp-config", str(tools), "--settings", str(settings)),
            *("--plugin-dir", str(shipped_skills.PLUGIN)),
            *("--append-system-prompt", setup.brief, *self._mode(options)),
            *flags({"--model": options.model, "--effort": options.effort, "--resume": setup.resume}),
            # A conversation otherwise keeps the brief that it began with.
            *flags({"--system-prompt-snapshot": setup.resume and "off"}),
            *([] if setup.subagents else ["--disallowedTools=Agent,Task,Workflow"]),
            *options.arguments,
        ]

    def environment(self, setup: Setup) -> dict[str, str]:
        endpoint = setup.options.endpoint
        return super().environment(setup) | ({"ANTHROPIC_BASE_URL": endpoint} if endpoint else {})

    def can_resume(self, session: Session) -> bool:
        return any(path.stem == session.conversation for path in self.transcripts(session))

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

    def _menu(self, screen: Screen) -> Menu:
        rules = [at for at, row in enumerate(screen.rows) if row.startswith(("──", "▔▔"))]
        # A question may have a second rule, among its options.
        menus = [read_menu(screen.rows[at:]) for at in (*reversed(rules), 0)]
        return next((menu for menu in menus[:2] if menu.options), menus[0])

    def push(self, session: Session, signal: Signal | None, text: str, screen: Screen) -> Callable[[], None] | None:
        """Its inbox socket. The model is told that the text came from another session."""
        message = {"type": "user", "message": {"role": "user", "content": text}}
        for file in (session.config / "sessions").glob("*.json"):
            with suppress(OSError, ValueError, KeyError):
                running = json.loads(file.read_text())
                inbox = Path(running["messagingSocketPath"])
                if running["sessionId"] == session.conversation and _is_running(int(file.stem)):
                    return partial(_send, inbox, message)
        return None

    def signal(self, payload: Payload) -> Signal | None:
        event = payload.get("hook_event_name")
        if event == "PermissionRequest":
            tool = str(payload.get("tool_name"))
            reason, detail = _ASKS.get(tool, ("permission", f"It asks to use {tool}."))
            text = None if reason == "question" else tool_input(payload.get("tool_input"))
            return Signal(event, "waiting_for_human", reason, detail, text=text)
        if "agent_id" in payload:  # Suggestions and compaction run as subagents, even after Stop.
            return None
        match event:
            case "UserPromptSubmit":
                return Signal(event, "busy")
            case "PostToolUse" | "PostToolUseFailure":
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

    def entries(self, payload: Payload) -> Iterable[Entry | Usage]:
        return () if "agent_id" in payload else hook_entries(payload, self.prompt(payload))

    def steer(self, payload: Payload, text: str) -> str | None:
        after_tool = payload.get("hook_event_name") in ("PostToolUse", "PostToolUseFailure")
        return added_context(payload, text) if after_tool and "agent_id" not in payload else None

    def transcripts(self, session: Session) -> Iterable[Path]:
        return (session.config / "projects").glob(re.sub(r"[^a-zA-Z0-9]", "-", str(session.dir))[:200] + "*/*.jsonl")

    def subagent_transcripts(self, transcript: Path) -> Iterable[Path]:
        return sorted(transcript.with_suffix("").glob("subagents/**/*.jsonl"))

    def recorded_prompts(self, line: str) -> Iterable[str]:
        match json_line(line):
            case {"type": "user", "message": {"content": str(text) | [{"type": "text", "text": str(text)}, *_]}}:
                yield _unwrapped(text)

    def recorded(self, lines: Sequence[str], place: str) -> Iterable[Entry | Usage]:
        for entry in (json_line(line) for line in lines if '"usage"' in line):
            match entry:
                case {"message": {"id": key, "model": model, "usage": dict(used)}} if model != "<synthetic>":
                    fresh = (used.get("input_tokens") or 0) + (used.get("cache_creation_input_tokens") or 0)
                    cached = used.get("cache_read_input_tokens") or 0
                    yield Usage(key, fresh, used.get("output_tokens") or 0, cached, model, written_at(entry))


RUNTIME = Claude()
