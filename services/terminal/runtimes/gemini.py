"""Gemini CLI."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from services.terminal import shipped_skills
from services.terminal.runtimes import gemini_home
from services.terminal.runtimes.base import Entry, Payload, Reading, Runtime, Session, Setup, Signal, Usage
from services.terminal.runtimes.common import (
    USE_TOOLS,
    Dialogs,
    added_context,
    failure,
    flags,
    json_line,
    name_dialog,
    tool_input,
    written_at,
)
from services.terminal.runtimes.dialogs import Menu, read_menu
from services.terminal.screen import Box, Layout, Screen, last_entry

HOOKS = ("SessionStart", "BeforeAgent", "BeforeTool", "AfterTool", "Notification", "AfterAgent")
DIALOGS: Dialogs = [
    (r"Do you trust the files in this folder\?", "question", "Gemini CLI asks whether to trust this folder."),
    (r"How would you like to authenticate", "question", "Gemini CLI asks you to sign in."),
    (r"^\s*Usage limit reached for", "question", "Gemini CLI has reached a usage limit, and asks what to do."),
    (r"^\s*Answer Questions", "question", "It asks a question."),
    (r"Ready to start implementation\?", "plan", "A plan waits for approval."),
    (r"\b1\. Allow once", "permission", "A tool waits for permission."),
    (r"● +\d+\. |(?i:esc to (cancel|close|exit)|enter to (select|submit))", "question", "A dialog is open."),
]
_ENTRY = re.compile(r"[✦✕ℹ╭]| > ")
_HINT = "Type your message or @path/to/file"
# It pulls in a file for an `@` anywhere. One that starts a word has been escaped already, unless the owner wrote it.
_MENTION_IN_A_WORD = re.compile(r"(?<=[^\s\\])@(?=[^ \t\n])|(?<!\\)@(?=@|[^\S \t\n])")
_PLACEHOLDER = re.compile(r"\[Pasted Text: (\d+) (lines|chars)(?: #\d+)?\]")


def _find_box(screen: Screen) -> Layout | None:
    """Past prompts look the same, but have no rule just above. The cursor leaves the box when a viewer detaches."""
    rows, y = screen.rows, screen.cursor_y
    # The sign is `*` when it approves everything, and `!` while a person writes a shell command.
    first = max((at for at, row in enumerate(rows) if row[:3].ljust(3) in (" > ", " * ", " ! ")), default=0)
    ruled = any(row.startswith("──") for row in rows[max(first - 5, 0) : first])
    # Its edges are half blocks, or blank rows in a terminal with few colours.
    end = next((at for at in range(first + 1, len(rows)) if rows[at][:3].strip()), len(rows))
    if not ruled or any(row.lstrip().startswith(("╭", "│", "✦")) for row in rows[end:]):
        return None
    has_cursor = first <= y < end and screen.cursor_x >= 3
    last = max(at for at in range(first, end) if rows[at] or (has_cursor and at == y))
    lines = [row[3:] for row in rows[first : last + 1]]
    empty = rows[first][1] != "!" and lines == [f"  {_HINT}"]
    box = Box("" if empty else "\n".join(lines).strip(), empty, len(lines), on_new_line=has_cursor and not rows[y])
    return Layout(rows[: first - 1], box, rows[end:])


def _last_frame(screen: Screen) -> list[str]:
    """The inside of the frame that the screen ends with. Finished tools have frames too, further up."""
    rows = [row.removeprefix(" ") for row in screen.rows]
    end = max((at for at, row in enumerate(rows) if row.startswith("╰")), default=0)
    if any(row.startswith(("──", "> ", "✦")) for row in rows[end:]):
        return []
    start = max((at for at, row in enumerate(rows[:end]) if row.startswith("╭")), default=-1)
    return [re.sub(r"^ │ (.*?) *│$", r" \1", row[1:-1].rstrip()) for row in rows[start + 1 : end] if row[:1] == "│"]


def _said(content: object) -> str:
    if isinstance(content, list):
        return "".join(map(_said, content))
    if isinstance(content, dict):
        return "" if content.get("thought") else _said(content.get("text"))
    return str(content or "")


class Gemini(Runtime):
    name = "gemini"
    install = "npm install -g @google/gemini-cli"
    tested_version = "0.72.0"
    steerable = resumable = fails_silently = True
    starts_at_hook = True  # It draws its box before it has loaded a resumed conversation.
    warm_up = 1
    before_enter = 0.05
    interrupt_keys = ("Escape",)
    skill_folders = (".agents/skills", ".gemini/skills")
    prompt_hook, tool_hook = "BeforeAgent", "BeforeTool"
    tool_names: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "Bash": ("run_shell_command",),
        "Read": ("read_file", "read_many_files"),
        "Edit": ("replace",),
        "Write": ("write_file",),
        "Grep": ("grep_search",),
        "WebFetch": ("web_fetch",),
        "WebSearch": ("google_web_search",),
    }
    takes = ("model", "config", "endpoint")
    permission_modes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "ask": ("--approval-mode=default",),
        "edits": ("--approval-mode=auto_edit",),
        "plan": ("--approval-mode=plan",),
        "bypass": ("--approval-mode=yolo",),
    }
    config_variable = "GEMINI_CLI_HOME"
    approving = r"Allow once|Yes, manually accept"
    approving_for_conversation = r"Allow (tool )?for this session"
    writing_in = r"Enter a custom value|Type your feedback"

    def command(self, setup: Setup) -> list[str]:
        hook = [{"hooks": [{"type": "command", "name": "backline", "command": setup.hook_command}]}]
        server = {"httpUrl": setup.tools_url, "headers": {"Authorization": "Bearer ${BACKLINE_TOKEN}"}}
        manifest = {
            "name": "backline",
            "version": "1.0.0",
            "mcpServers": {"backline": server},
            "settings": [{"name": "Token", "description": "The launch's own.", "envVar": "BACKLINE_TOKEN"}],
            "excludeTools": [] if setup.subagents else ["invoke_agent"],
        }
        extension = {
            "gemini-extension.json": json.dumps(manifest),
            "hooks/hooks.json": json.dumps({"hooks": dict.fromkeys(HOOKS, hook)}),
            "GEMINI.md": setup.brief + USE_TOOLS,
            **shipped_skills.files(),
        }
        gemini_home.build(setup.keep / "gemini", self.config_folder(setup), extension)
        chosen = flags({"--model": setup.options.model, "--resume": setup.resume})
        return [setup.program, *self._mode(setup.options), *chosen, *setup.options.arguments]

    def environment(self, setup: Setup) -> dict[str, str]:
        endpoint = {"GOOGLE_GEMINI_BASE_URL": setup.options.endpoint} if setup.options.endpoint else {}
        return {"GEMINI_CLI_HOME": str(setup.keep / "gemini"), **endpoint}

    def can_resume(self, session: Session) -> bool:
        named = [path for path in self.transcripts(session) if path.stem.endswith(str(session.conversation)[:8])]
        return any(b'"type":"gemini"' in path.read_bytes() for path in named)

    def read(self, screen: Screen) -> Reading:
        if not (layout := _find_box(screen)):
            if any("(r:)" in row[:6] for row in screen.rows[screen.cursor_y : screen.cursor_y + 1]):
                return Reading("browsing")
            return name_dialog(_last_frame(screen), DIALOGS)
        if screen.title.startswith(("✦", "⏲")) or any("(esc to cancel" in row for row in layout.above[-5:]):
            return Reading("busy", layout.box)
        # An error is followed by a note on where to find more about it.
        last = last_entry([row for row in layout.above if "This request failed" not in row], _ENTRY)
        if last.startswith("✕"):
            return Reading("prompt", layout.box, failure(last), last[2:], turn_ended=True)
        return Reading("prompt", layout.box, turn_ended=last.startswith("ℹ Request cancelled"))

    def escape(self, text: str) -> str:
        return _MENTION_IN_A_WORD.sub(r"\\@", text)

    def is_placeholder(self, shown: str, text: str) -> bool:
        folded = _PLACEHOLDER.fullmatch(shown)
        sizes = {"lines": text.count("\n") + 1, "chars": len(text.encode("utf-16-le")) // 2}
        return bool(folded and int(folded[1]) == sizes[folded[2]])

    def _menu(self, screen: Screen) -> Menu:
        return read_menu(_last_frame(screen))

    def signal(self, payload: Payload) -> Signal | None:
        match event := payload.get("hook_event_name"):
            case "SessionStart":
                return Signal(event, "idle", settle=self.warm_up)
            case "BeforeAgent":
                return Signal(event, "busy")
            case "AfterTool":
                return Signal(event, "busy", only_in_turn=True)
            case "AfterAgent":
                return Signal(event, "idle")
            case "Notification" if payload.get("notification_type") == "ToolPermission":
                details = payload.get("details") or {}
                if details.get("type") == "ask_user":
                    return Signal(event, "waiting_for_human", "question", "It asks a question.")
                if details.get("type") == "exit_plan_mode":
                    return Signal(event, "waiting_for_human", "plan", "A plan waits for approval.")
                text = details.get("command") or details.get("fileDiff")
                return Signal(event, "waiting_for_human", "permission", "A tool waits for permission.", text=text)
        return None

    def prompt(self, payload: Payload) -> str | None:
        return str(payload.get("prompt")) if payload.get("hook_event_name") == "BeforeAgent" else None

    def entries(self, payload: Payload) -> Iterable[Entry | Usage]:
        """The reply comes from the transcript: the hook's copy repeats pieces of it."""
        if (prompt := self.prompt(payload)) is not None:
            yield Entry("prompt", prompt)
        elif payload.get("hook_event_name") == "BeforeTool":
            yield Entry("tool", tool_input(payload.get("tool_input")), str(payload.get("tool_name")))

    def steer(self, payload: Payload, text: str) -> str | None:
        return added_context(payload, text) if payload.get("hook_event_name") == "AfterTool" else None

    def refusal(self, reason: str) -> str:
        return json.dumps({"decision": "deny", "reason": reason})

    def transcripts(self, session: Session) -> Iterable[Path]:
        return session.keep.glob("gemini/.gemini/tmp/*/chats/session-*.jsonl")

    def recorded_prompts(self, line: str) -> Iterable[str]:
        match json_line(line):
            case {"type": "user", "content": content}:
                yield _said(content)

    def recorded(self, lines: Sequence[str], place: str) -> Iterable[Entry | Usage]:
        # A message is written again, whole, each time that it changes.
        messages = {entry["id"]: entry for entry in map(json_line, lines) if entry.get("type") == "gemini"}
        for key, message in messages.items():
            if used := message.get("tokens"):
                cached, output = used.get("cached", 0), used.get("output", 0) + used.get("thoughts", 0)
                yield Usage(
                    key, used.get("input", 0) - cached, output, cached, message.get("model"), written_at(message)
                )
            if (text := _said(message.get("content"))) and not message.get("toolCalls"):
                yield Entry("reply", text, key=key)


RUNTIME = Gemini()
