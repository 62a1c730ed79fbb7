"""Codex."""

import json
import re
import subprocess
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from services.terminal.runtimes.base import Payload, Reading, Runtime, Session, Setup, Signal
from services.terminal.runtimes.common import Dialogs, json_line, read_without_box
from services.terminal.screen import Screen, find_box, last_entry
from shared.contracts.agents import Reason
from shared.secrets import without_secrets

# Each hook, with the timeout that Codex gives it.
HOOKS = {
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
_QUOTA = re.compile(r"(?i)usage limit|quota exceeded|out of credits")
_PROVIDER = re.compile(r"(?i)exceeded retry limit|at capacity|high demand|\b(429|50\d)\b")
_SANDBOX_NOTE = " Your shell's sandbox may have no network, so use the `backline` MCP tools: tell, inbox, agents."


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
    config_variable, default_config = "CODEX_HOME", ".codex"
    max_characters = 1 << 20
    warm_up = 1  # It looks idle for a moment before it turns busy to start its MCP servers.

    def command(self, setup: Setup) -> list[str]:
        trusted = ",".join(_trust(event, setup.hook_command, timeout) for event, timeout in HOOKS.items())
        overrides = [
            *(f'hooks.{event}=[{{hooks=[{{type="command",command={_toml(setup.hook_command)}}}]}}]' for event in HOOKS),
            f"hooks.state={{{trusted}}}",
            f"developer_instructions={_toml(setup.brief + _SANDBOX_NOTE)}",
            f"mcp_servers.backline.url={_toml(setup.tools_url)}",
            'mcp_servers.backline.bearer_token_env_var="BACKLINE_TOKEN"',
            'mcp_servers.backline.default_tools_approval_mode="approve"',
        ]
        return [setup.program, *(word for override in overrides for word in ("-c", override))]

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
        reason: Reason | None = "quota" if _QUOTA.search(last) else "provider" if _PROVIDER.search(last) else None
        return Reading("prompt", layout.box, reason, last[2:], turn_ended=True)

    def is_placeholder(self, shown: str, text: str) -> bool:
        return bool(re.fullmatch(rf"\[Pasted Content {len(text)} chars\]( #\d+)?", shown))

    def push(self, session: Session, signal: Signal | None, text: str) -> Callable[[], None] | None:
        """`codex queue`, which a session picks up within ten seconds, but not after an Esc."""
        if not signal or signal.event != "Stop" or not session.conversation or len(text.encode()) > MAX_ARGUMENT_BYTES:
            return None
        command = [self.program(), "queue", "--thread", session.conversation, f"--message={text}"]

        def queue() -> None:
            with suppress(subprocess.TimeoutExpired):  # It may have been queued all the same.
                done = subprocess.run(
                    command, stdin=subprocess.DEVNULL, capture_output=True, timeout=20, env=without_secrets()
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
                return Signal(event, "waiting_for_human", "permission", detail)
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

    def transcripts(self, session: Session) -> Iterable[Path]:
        sessions = session.config / "sessions"
        return [path for day in sorted(sessions.glob("*/*/*"))[-14:] for path in day.glob("*.jsonl")]

    def recorded_prompts(self, line: str) -> Iterable[str]:
        match json_line(line):
            case {"payload": {"role": "user", "content": [{"text": str(text)}, *_]}}:
                yield text


RUNTIME = Codex()
