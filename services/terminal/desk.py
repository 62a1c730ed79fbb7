"""Whether a person is at an agent, and notifications on this desktop."""

import asyncio
import html
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

from services.terminal.context import Terminal
from services.terminal.tmux.control import Control, TmuxRefused, quote
from shared import secrets
from shared.contracts import notify as contract
from shared.contracts.base import Call, Nothing
from shared.contracts.hub import Check
from shared.errors import TryLater
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Terminal]()

SHOW_SECONDS = 10
_CLIENTS = "#{client_control_mode} #{client_activity} #{pane_id} #{client_flags}"
_SESSION_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS")
_APPLESCRIPT = ("on run argv", "display notification (item 3 of argv) with title (item 2 of argv)", "end run")


@dataclass(frozen=True)
class Viewer:
    pane_id: str
    key_age: float


async def _viewers(control: Control) -> list[Viewer]:
    """tmux counts attaching, keys and the mouse as activity, and neither output nor a resize."""
    with suppress(TmuxRefused, TryLater):
        (lines,) = await control.run(f"list-clients -F {quote(_CLIENTS)}")
        return [
            Viewer(pane_id, abs(time.time() - int(activity)))
            for is_control, activity, pane_id, flags in (line.split(" ", 3) for line in lines)
            if is_control == "0" and "focused" in flags.split(",")
        ]
    return []


async def _time_left(terminal: Terminal, request: contract.AtAgent) -> float:
    """For how much longer the agent counts as in use, if no further key is pressed."""
    if not (watcher := terminal.watchers.get(request.launch_id)):
        return 0
    viewers = await _viewers(watcher.pane.control)
    return max((request.seconds - each.key_age for each in viewers if each.pane_id == watcher.pane.id), default=0)


@topic.handles(contract.IS_AT_DESK)
async def is_at_desk(terminal: Terminal, request: contract.AtAgent, call: Call) -> contract.Desk:
    return contract.Desk(in_use=await _time_left(terminal, request) > 0)


@topic.handles(contract.STAYS_AT_DESK)
async def stays_at_desk(terminal: Terminal, request: contract.AtAgent, call: Call) -> contract.Desk:
    """tmux tells of a client that leaves, but not of one that loses the focus, so the caller asks again."""
    if watcher := terminal.watchers.get(request.launch_id):
        change = watcher.pane.control.client_changes.next
        await wait_for(change, min(await _time_left(terminal, request), contract.DESK_WAIT_SECONDS))
    return await is_at_desk(terminal, request, call)


def _notifier() -> str | None:
    if sys.platform == "darwin":
        return shutil.which("osascript")
    return shutil.which("notify-send") if any(map(os.environ.get, _SESSION_VARIABLES)) else None


@topic.handles(contract.FIND_DESKTOP)
async def find_desktop(terminal: Terminal, request: Nothing, call: Call) -> contract.Desktop:
    if not _notifier():
        return contract.Desktop(present=False, key_age=None)
    controls = {watcher.pane.control for watcher in terminal.watchers.values()}
    ages = [viewer.key_age for control in controls for viewer in await _viewers(control)]
    return contract.Desktop(present=True, key_age=min(ages, default=None))


def arguments(shown: contract.Notification, platform: str) -> list[str]:
    if platform == "darwin":
        # The text is an argument, never part of the script. The word before it ends osascript's options.
        return [*(word for line in _APPLESCRIPT for word in ("-e", line)), "backline", shown.title, shown.text]
    # notify-send reads backslash escapes in a body, and the desktop then reads markup.
    body = html.escape(shown.text, quote=False).replace("\\", "\\\\")
    return ["--app-name=Backline", f"--urgency={'critical' if shown.urgent else 'normal'}", "--", shown.title, body]


@topic.handles(contract.SHOW_ON_DESKTOP)
async def show_on_desktop(terminal: Terminal, request: contract.Notification, call: Call) -> Nothing:
    if not (program := _notifier()):
        raise TryLater("This host has no desktop; run `backline config set push.desktop false`.")
    try:
        await asyncio.to_thread(
            subprocess.run, [program, *arguments(request, sys.platform)], stdin=subprocess.DEVNULL,
            capture_output=True, env=secrets.without_secrets(), timeout=SHOW_SECONDS, check=True,
        )  # fmt: skip
    except (OSError, subprocess.SubprocessError) as error:
        raise TryLater(
            f"{program} failed ({type(error).__name__}). If this host has no desktop, run "
            "`backline config set push.desktop false`."
        ) from None
    return Nothing()


@topic.examines
async def checks(terminal: Terminal) -> list[Check]:
    if not terminal.settings.push_desktop:
        return []
    return [Check(name="desktop alerts", ok=True, detail=_notifier() or "none: no desktop session, or no notify-send")]
