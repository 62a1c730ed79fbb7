"""Codex."""

import json
import re
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import ClassVar

from services.terminal import shipped_skills
from services.terminal.runtimes.base import Entry, Payload, Reading, Runtime, Session, Setup, Signal, Usage
from services.terminal.runtimes.common import (
    USE_TOOLS,
    Dialogs,
    added_context,
    failure,
    flags,
    hook_entries,
    json_line,
    read_without_box,
    tool_input,
    written_at,
)
from services.terminal.runtimes.dialogs import Menu, Step, read_menu
from services.terminal.screen import Screen, find_box, last_entry
from shared.secrets import without_secrets

# Each hook, with the timeout that Codex gives it.
HOOKS = {
    "SessionStart": 600,
    "UserPromptSubmit": 600,
    "PreToolUse": 600,
    "PermissionRequest": 600,
    "PostToolUse": 600,
    "Stop": 600,
    "Interrupt": 1,
}
BROWSING = "Browsing ·|reverse-i-search:"
DIALOGS: Dialogs = [
    (r"Trust this folder\?", "question", "Codex asks whether to trust this folder."),
    (r"Choose how you want to use Codex", "question", "Codex asks you to sign in."),
    (r"Hooks need review", "question", "Codex asks you to review its hooks."),
    (r"Implement this plan\?", "plan", "A plan waits for approval."),
    (r"Would you like to (run|make|grant)|MCP server to run tool", "permission", "A tool waits for permission."),
    (r"(?i)enter (to )?(confirm|continue|select|submit)|esc (to )?(back|cancel|skip)", "question", "A dialog is open."),
]
MAX_ARGUMENT_BYTES = 100_000
_ENTRY = re.compile(r"\S")
_SPINNER = re.compile(r"[•◦] .*\(\d[\dhms ]* • esc to interrupt\)")
_BUSY_TITLE = re.compile(r"[⠁-⣿] ")
_DIALOG_START = re.compile(
    r"  (Would you like to|Question \d|Field \d|Implement this plan|Folder access|Hooks need|Select )"
)


def _toml(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _trust(event: str, command: str, timeout: int) -> str:
    """Trusts this one hook for this launch. If Codex changes its hash, it shows its review dialog."""
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()
    hook = {"event_name": name, "hooks": [{"async": False, "command": command, "timeout": timeout, "type": "command"}]}
    digest = sha256(json.dumps(hook, separators=(",", ":"), sort_keys=True, ensure_ascii=False).encode())
    return f'"/<session-flags>/config.toml:{name}:0:0"={{trusted_hash="sha256:{digest.hexdigest()}"}}'


class Codex(Runtime):
    name = "codex"
    install = "npm install -g @openai/codex"
    tested_version = "0.177.4"
    steerable = resumable = fails_silently = True
    max_characters = 1 << 20
    warm_up = 1  # It looks idle for a moment before it turns busy to start its MCP servers.
    interrupt_keys = ("Escape",)
    skill_folders = (".agents/skills", ".codex/skills")
    prompt_hook, tool_hook = "UserPromptSubmit", "PreToolUse"
    tool_names: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "Edit": ("apply_patch",),
        "Write": ("apply_patch",),
        "Agent": ("spawn_agent",),
    }
    takes = ("model", "effort", "config", "endpoint")
    permission_modes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "ask": ("--ask-for-approval=on-request",),
        "edits": ("--ask-for-approval=on-request", "--sandbox=workspace-write"),
        "auto": ("--approve-for-me",),
        "bypass": ("--dangerously-bypass-approvals-and-sandbox",),
    }
    config_variable, default_config = "CODEX_HOME", ".codex"
    approving = r"Yes, (proceed|just this once|implement this plan|grant these permissions for this turn)|Allow  "
    # "Don't ask again for commands that start with" is for good: it is saved in the user's rules.
    approving_for_conversation = (
        r"Allow for this session|Yes, and don.t ask again for these files|Yes, [^`]*this\ssession"
    )
    writing_in = "None of the above"

    def command(self, setup: Setup) -> list[str]:
        options = setup.options
        trusted = ",".join(_trust(event, setup.hook_command, timeout) for event, timeout in HOOKS.items())
        overrides = [
            *(f'hooks.{event}=[{{hooks=[{{type="command",command={_toml(setup.hook_command)}}}]}}]' for event in HOOKS),
            f"hooks.state={{{trusted}}}",
            f"developer_instructions={_toml(setup.brief + USE_TOOLS + shipped_skills.listing())}",
            f"mcp_servers.backline.url={_toml(setup.tools_url)}",
            'mcp_servers.backline.bearer_token_env_var="BACKLINE_TOKEN"',
            'mcp_servers.backline.default_tools_approval_mode="approve"',
            *([f"model_reasoning_effort={_toml(options.effort)}"] if options.effort else []),
            *([] if setup.subagents else ["agents.enabled=false"]),
        ]
        if options.endpoint:
            key = ',env_key="OPENAI_API_KEY"' if setup.environment.get("OPENAI_API_KEY") else ""
            provider = f'name="backline",wire_api="responses",base_url={_toml(options.endpoint)}{key}'
            overrides += ['model_provider="backline"', f"model_providers.backline={{{provider}}}"]
        return [
            setup.program,
            *(["resume", setup.resume] if setup.resume else []),
            *(word for override in overrides for word in ("-c", override)),
            *self._mode(options),
            *flags({"--model": options.model}),
            *options.arguments,
        ]

    def can_resume(self, session: Session) -> bool:
        return any(session.config.glob(f"sessions/*/*/*/*-{session.conversation}.jsonl*"))

    def read(self, screen: Screen) -> Reading:
        if not screen.cursor_visible or not (layout := find_box(screen, "›")):
            return read_without_box(screen, BROWSING, DIALOGS)
        footer = " ".join(layout.below)
        spinning = _BUSY_TITLE.match(screen.title) or _SPINNER.match(last_entry(layout.above[-8:], _ENTRY))
        if spinning or "esc to interrupt" in footer:
            return Reading("busy", layout.box)
        if not screen.title and " · " not in footer:  # The box is drawn before a trust dialog replaces it.
            return Reading("starting")
        if any("↓ Back to bottom" in row for row in layout.above[-2:]):
            return Reading("prompt", layout.box, scrolled=True)
        last = last_entry(layout.above, _ENTRY)
        if not last.startswith("■"):
            return Reading("prompt", layout.box)
        return Reading("prompt", layout.box, failure(last), last[2:], turn_ended=True)

    def is_placeholder(self, shown: str, text: str) -> bool:
        return bool(re.fullmatch(rf"\[Pasted Content {len(text)} chars\]( #\d+)?", shown))

    def _menu(self, screen: Screen) -> Menu:
        rows = screen.rows
        # The first heading since the conversation's last entry: a command may hold one too.
        entry = max((at for at, row in enumerate(rows) if re.match(r"[•■]|› (?!\d+\. )", row)), default=-1)
        start = next((at for at in range(entry + 1, len(rows)) if _DIALOG_START.match(rows[at])), entry + 1)
        return read_menu(rows[start:])

    def _write_in(self, menu: Menu, option: int, answer: str) -> list[Step]:
        def notes_are_open(screen: Screen) -> bool:
            return screen.cursor_visible and self._still(menu, option)(screen)

        opening = Step(self._still(menu, option), "Tab")
        return [*self._move(menu, option), opening, *self._type(menu, answer, notes_are_open)]

    def push(self, session: Session, signal: Signal | None, text: str, screen: Screen) -> Callable[[], None] | None:
        """`codex queue`, which a session picks up within ten seconds, but not after an Esc."""
        if not signal or signal.event != "Stop" or not session.conversation or len(text.encode()) > MAX_ARGUMENT_BYTES:
            return None
        command = [self.program(), "queue", "--thread", session.conversation, f"--message={text}"]

        environment = without_secrets() | {"CODEX_HOME": str(session.config)}

        def queue() -> None:
            with suppress(subprocess.TimeoutExpired):  # It may have been queued all the same.
                done = subprocess.run(
                    command, stdin=subprocess.DEVNULL, capture_output=True, timeout=20, env=environment
                )
                if done.returncode > 0:
                    raise OSError("codex queue failed")

        return queue

    def signal(self, payload: Payload) -> Signal | None:
        match event := payload.get("hook_event_name"):
            case "UserPromptSubmit":
                return Signal(event, "busy")
            case "PreToolUse" if payload.get("tool_name") == "request_user_input":
                return Signal(event, "waiting_for_human", "question", "It asks a question.")
            case "PermissionRequest":
                detail = f"It asks to use {payload.get('tool_name')}."
                return Signal(
                    event, "waiting_for_human", "permission", detail, text=tool_input(payload.get("tool_input"))
                )
            case "PostToolUse":
                return Signal(event, "busy", only_in_turn=True)
            case "Stop":  # The dialog that approves a plan opens after Stop.
                said = payload.get("last_assistant_message")
                planned = not said or "<proposed_plan>" in said or payload.get("permission_mode") == "plan"
                return Signal(event, "idle", settle=1 if planned else 0)
            case "Interrupt":
                return Signal(event, "idle")
        return None

    def prompt(self, payload: Payload) -> str | None:
        return str(payload.get("prompt")) if payload.get("hook_event_name") == "UserPromptSubmit" else None

    def entries(self, payload: Payload) -> Iterable[Entry | Usage]:
        return () if "agent_id" in payload else hook_entries(payload, self.prompt(payload))

    def steer(self, payload: Payload, text: str) -> str | None:
        after_tool = payload.get("hook_event_name") == "PostToolUse" and "agent_id" not in payload
        return added_context(payload, text) if after_tool else None

    def brief_again(self, payload: Payload, brief: str) -> str | None:
        """A resumed conversation keeps the brief that it began with."""
        resumed = payload.get("hook_event_name") == "SessionStart" and payload.get("source") == "resume"
        return added_context(payload, brief + USE_TOOLS) if resumed else None

    def transcripts(self, session: Session) -> Iterable[Path]:
        sessions = session.config / "sessions"
        return [path for day in sorted(sessions.glob("*/*/*"))[-14:] for path in day.glob("*.jsonl")]

    def recorded_prompts(self, line: str) -> Iterable[str]:
        match json_line(line):
            case {"payload": {"role": "user", "content": [{"text": str(text)}, *_]}}:
                yield text

    def recorded(self, lines: Sequence[str], place: str) -> Iterable[Entry | Usage]:
        model = None
        for entry in (json_line(line) for line in lines if '"token_count"' in line or '"turn_context"' in line):
            match entry:
                case {"type": "turn_context", "payload": {"model": named}}:
                    model = named
                case {"payload": {"info": {"last_token_usage": used, "total_token_usage": total}}}:
                    # The same count is written again with each change in the rate limits.
                    key, cached = f"{place.partition(':')[0]}:{total['total_tokens']}", used["cached_input_tokens"]
                    yield Usage(
                        key, used["input_tokens"] - cached, used["output_tokens"], cached, model, written_at(entry)
                    )


RUNTIME = Codex()
