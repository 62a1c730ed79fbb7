"""OpenCode. Its hooks and its keyless channel are the plugin in `opencode.js`."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, ClassVar

from services.terminal import shipped_skills
from services.terminal.runtimes.base import Entry, Options, Payload, Reading, Runtime, Session, Setup, Signal, Usage
from services.terminal.runtimes.common import USE_TOOLS, Dialogs, failure, flags, name_dialog, tool_input, write_line
from services.terminal.runtimes.dialogs import Menu, Step, paragraphs, read_menu
from services.terminal.screen import Box, Layout, Screen, cells, columns
from shared.errors import Invalid
from shared.secrets import write_private

DIALOGS: Dialogs = [
    (r"^\s*△ (Permission required|Always allow|Reject permission)", "permission", "A tool waits for permission."),
    (r"esc dismiss", "question", "It asks a question."),
]
ASKS = {"ask": ["bash", "edit", "webfetch"], "plan": ["bash", "edit", "webfetch"], "edits": ["bash", "webfetch"]}
_HINT = re.compile(r'Ask anything(…|\.\.\.) "[^"]*"')
_PLACEHOLDER = re.compile(r"\[Pasted ~(\d+) lines\]")
_BUTTONS = re.compile(r" *(Allow once +Allow always +Reject|Confirm +Cancel)\b")


def _find_box(screen: Screen) -> tuple[Layout, str] | None:
    """With the box's last row, which names the agent and the model. A wide pane has a side panel to cut off."""
    rows, y = screen.rows, screen.cursor_y
    bottom = next((at for at in range(y + 1, len(rows)) if rows[at].lstrip().startswith("╹▀")), None)
    if bottom is None or not screen.cursor_visible:
        return None
    left = rows[bottom].index("╹")
    right = left + 1 + len(rows[bottom][left + 1 :].partition(" ")[0])
    top = bottom
    while top and rows[top - 1][left : left + 1] == "┃":
        top -= 1
    # A list of completions stands on the box, with a bar on both sides.
    while top < y and "┃" in rows[top][left + 1 :]:
        top += 1
    if not top < y < bottom - 2 or not left + 3 <= screen.cursor_x < right:
        return None
    *inside, _, footer = [columns(row, right)[left + 3 :].rstrip() for row in rows[top + 1 : bottom]]
    text = "\n".join(inside).strip()
    at_start = (screen.cursor_x, y) == (left + 3, top + 1) and len(inside) == 1
    empty = at_start and not footer.startswith("Shell") and (not text or bool(_HINT.fullmatch(text)))
    box = Box("" if empty else text, empty, len(inside), on_new_line=y > top + 1 and not inside[y - top - 1])
    return Layout([columns(row, right).rstrip() for row in rows[:top]], box, rows[bottom + 1 :]), footer


@lru_cache(maxsize=8)
def _last_block(screen: Screen) -> list[str]:
    """The barred rows at the foot of the screen, where a dialog replaces the input box."""
    rows = screen.rows
    end = next((at + 1 for at in reversed(range(len(rows))) if rows[at][:8].strip()), 0)
    start = next((at + 1 for at in reversed(range(end)) if not rows[at].startswith("  ┃")), 0)
    if start == end:
        return []
    # It ends where its first row returns to the margin's colour. A side panel may follow.
    colours = [style.background for _, style in cells(screen.styled[: start + 1])[start]]
    right = colours.index(colours[0], 4) if colours[0] in colours[5:] and colours[4] != colours[0] else None
    return [(columns(row, right) if right else row)[3:].rstrip() for row in rows[start:end]]


def _highlighted(screen: Screen, labels: Sequence[str]) -> int | None:
    """Only its background tells which option is selected: it differs from that at the start of the row."""
    rows = cells(screen.styled)
    for number, label in enumerate(labels):
        y = max((at for at, row in enumerate(screen.rows) if label in row), default=None)
        if y is not None and rows[y][screen.rows[y].index(label)][1].background != rows[y][3][1].background:
            return number
    return None


class OpenCode(Runtime):
    name = "opencode"
    install = "npm install -g opencode-ai"
    tested_version = "1.19.5"
    steerable = resumable = prefers_keyless = zero_when_killed = True
    warm_up = 0.5
    interrupt_keys = ("Escape", "Escape")
    skill_folders = (".agents/skills", ".opencode/skills", ".claude/skills")
    prompt_hook, tool_hook = "chat.message", "tool.execute.before"
    tool_names: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "Edit": ("apply_patch", "multiedit"),
        "Write": ("apply_patch",),
        "Agent": ("task",),
    }
    takes = ("model", "effort", "config", "endpoint")
    permission_modes: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "ask": (),
        "edits": (),
        "plan": ("--agent=plan",),
        "bypass": ("--auto",),
    }
    approving = "Allow once|Confirm"
    approving_for_conversation = "Allow always"
    writing_in = "Type your own answer"

    def check(self, options: Options) -> None:
        super().check(options)
        if (options.endpoint or options.effort) and "/" not in (options.model or ""):
            raise Invalid("With an endpoint or an effort, OpenCode needs a model, written as PROVIDER/MODEL.")

    def command(self, setup: Setup) -> list[str]:
        asks = ASKS.get(setup.options.permission_mode or "ask", [])
        launch = {"hook": setup.hook_command, "socket": str(setup.socket), "asks": asks}
        write_private(setup.folder / "launch.json", json.dumps(launch))
        write_private(setup.folder / "plugin.js", Path(__file__).with_suffix(".js").read_text())
        write_private(setup.folder / "brief.md", setup.brief + USE_TOOLS)
        chosen = flags({"--model": setup.options.model, "--session": setup.resume})
        return [setup.program, *self._mode(setup.options), *chosen, *setup.options.arguments]

    def environment(self, setup: Setup) -> dict[str, str]:
        """OpenCode lays this over the user's own configuration."""
        try:
            config: dict[str, Any] = dict(json.loads(setup.environment.get("OPENCODE_CONFIG_CONTENT") or "{}"))
        except (ValueError, TypeError):
            raise Invalid("OPENCODE_CONFIG_CONTENT is not a plain JSON object; correct it or unset it.") from None
        config.setdefault("plugin", []).append((setup.folder / "plugin.js").as_uri())
        config.setdefault("instructions", []).append(str(setup.folder / "brief.md"))
        config.setdefault("skills", {}).setdefault("paths", []).append(str(shipped_skills.FOLDER))
        headers = {"Authorization": "Bearer {env:BACKLINE_TOKEN}"}
        server = {"type": "remote", "url": setup.tools_url, "headers": headers, "oauth": False}
        config.setdefault("mcp", {})["backline"] = server
        if not setup.subagents:
            config.setdefault("tools", {})["task"] = False
        options = setup.options
        if options.endpoint or options.effort:
            name, _, model_name = str(options.model).partition("/")
            provider = config.setdefault("provider", {}).setdefault(name, {})
            model = provider.setdefault("models", {}).setdefault(model_name, {})
            if options.endpoint:
                provider.setdefault("options", {})["baseURL"] = options.endpoint
            if options.effort:
                model.setdefault("options", {})["reasoningEffort"] = options.effort
        # It has no variable of its own for the folder that holds its sign-in.
        folders = {"OPENCODE_CONFIG_DIR": str(options.config), "XDG_DATA_HOME": str(options.config)}
        return {"OPENCODE_CONFIG_CONTENT": json.dumps(config), **(folders if options.config else {})}

    def read(self, screen: Screen) -> Reading:
        if not (found := _find_box(screen)):
            if not any(screen.rows):
                return Reading("starting")
            # Its own pickers float over the conversation, with `esc` at the end of their heading.
            if any(re.search(r"\S {8,}esc( {4}|$)", row) for row in screen.rows):
                return Reading("dialog", reason="question", detail="A dialog is open.")
            return name_dialog(_last_block(screen), DIALOGS)
        layout, _ = found
        if any(re.search(r"esc (again to )?interrupt", row) for row in layout.below):
            return Reading("busy", layout.box)
        # A turn that ran to its end shows how long it took.
        last = next((row for row in reversed(layout.above) if row.strip()), "").strip()
        return Reading("prompt", layout.box, turn_ended=last.startswith("▣") and not re.search(r"\d(ms|s|m)$", last))

    def wants_next_key(self, screen: Screen) -> bool:
        # Two that it reads at once are one key, Alt-Esc.
        return any("esc again to interrupt" in row for row in screen.rows[-4:])

    def is_placeholder(self, shown: str, text: str) -> bool:
        folded = _PLACEHOLDER.fullmatch(shown)
        return bool(folded and int(folded[1]) == text.strip().count("\n") + 1)

    def _menu(self, screen: Screen) -> Menu | None:
        rows = _last_block(screen)
        for at in reversed(range(len(rows))):
            if buttons := _BUTTONS.match(rows[at]):
                labels = tuple(re.split(" {2,}", buttons[1]))
                return Menu(paragraphs(rows[:at]), labels, _highlighted(screen, labels))
        if not rows:
            return None
        menu = read_menu(rows)
        return replace(menu, selected=_highlighted(screen, [f"{at + 1}. " for at in range(len(menu.options))]))

    def _pick(self, menu: Menu, option: int) -> list[Step] | None:
        if menu.numbered:
            return super()._pick(menu, option)
        if menu.selected is None:
            return None
        steps = [*self._move(menu, option, "Left", "Right"), Step(self._still(menu, option), "Enter")]
        return [*steps, Step(self._confirms_always, "Enter")] if menu.options[option] == "Allow always" else steps

    def _confirms_always(self, screen: Screen) -> bool:
        menu = self._open_menu(screen)
        return menu is not None and menu.body.startswith("△ Always allow") and menu.selected == 0

    def _write_in(self, menu: Menu, option: int, answer: str) -> list[Step]:
        def field_is_open(screen: Screen) -> bool:
            now = self._open_menu(screen)
            return screen.cursor_visible and now is not None and now.body == menu.body

        return [Step(self._still(menu), str(option + 1)), *self._type(menu, answer, field_is_open)]

    def push(self, session: Session, signal: Signal | None, text: str, screen: Screen) -> Callable[[], None] | None:
        if not session.conversation or not (found := _find_box(screen)):
            return None
        message = {"text": text, "title": screen.title, "footer": found[1]}

        def send() -> None:
            if write_line(session.socket, message, answered=True) == b"refused\n":
                raise OSError("OpenCode shows another conversation, agent or model")

        return send

    def signal(self, payload: Payload) -> Signal | None:
        event, about = str(payload.get("hook_event_name")), payload.get("properties") or {}
        match event:
            case "permission.asked":
                details = about.get("metadata") or {}
                text = details.get("command") or details.get("diff") or tool_input(details)
                detail = f"It asks to use {about.get('permission')}."
                return Signal(event, "waiting_for_human", "permission", detail, text=text)
            case "question.asked":
                return Signal(event, "waiting_for_human", "question", "It asks a question.")
            case "permission.replied" | "question.replied" | "question.rejected":
                return Signal(event, "busy", only_in_turn=True)
            case _ if "agent_id" in payload:
                return None
            case "session.status" if about["status"]["type"] == "idle":
                return None
            case "chat.message" | "session.status":
                return Signal(event, "busy")
            case "session.idle":  # It follows an error too, which must stand.
                return Signal(event, "idle", only_in_turn=True)
            case "session.error" if (error := about.get("error") or {}).get("name") == "APIError":
                said = str(error["data"].get("message"))[:500]
                return Signal(event, "blocked", failure(said) or "provider", said)
        return None

    def prompt(self, payload: Payload) -> str | None:
        if payload.get("hook_event_name") != "chat.message" or "agent_id" in payload:
            return None
        return "".join(part["text"] for part in payload["output"]["parts"] if not part.get("synthetic"))

    def entries(self, payload: Payload) -> Iterable[Entry | Usage]:
        match payload:
            case {"hook_event_name": "message.updated", "properties": {"info": {"tokens": used} as info}}:
                fresh, output = used["input"] + used["cache"]["write"], used["output"] + used["reasoning"]
                at = info["time"]["created"] / 1000
                yield Usage(info["id"], fresh, output, used["cache"]["read"], info.get("modelID"), at)
            case {"agent_id": _}:
                pass
            case {"hook_event_name": "chat.message"}:
                yield Entry("prompt", self.prompt(payload) or "")
            case {"hook_event_name": "tool.execute.before", "input": {"tool": tool}, "output": {"args": given}}:
                yield Entry("tool", tool_input(given), tool)
            case {"hook_event_name": "session.idle", "reply": reply}:
                yield Entry("reply", reply)

    def at_prompt(self, text: str) -> str:
        return json.dumps(text)

    def refusal(self, reason: str) -> str:
        return json.dumps(reason)

    def steer(self, payload: Payload, text: str) -> str | None:
        return text if payload.get("hook_event_name") == "tool.execute.after" and "agent_id" not in payload else None


RUNTIME = OpenCode()
