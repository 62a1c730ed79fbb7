"""Reading a pane and pasting into it, always by its id."""

import asyncio
import fcntl
import os
import re
import termios
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from services.terminal.screen import Screen
from services.terminal.tmux.control import Control, TmuxRefused, quote

_FACTS = (
    "#{pane_pid} #{pane_dead} #{pane_in_mode} #{cursor_x} #{cursor_y} #{cursor_flag} #{window_activity} "
    "#{window_id} #{pane_tty} #{?#{==:#{pane_title},#{host}},,#{pane_title}}"
)
_CLIENTS = "#{client_control_mode} #{client_activity} #{window_id} #{pane_id}"
_PANES = (
    "#{pane_id}\t#{pane_pid}\t#{pane_dead}\t#{pane_dead_status}\t#{pane_dead_signal}\t#{window_activity}\t"
    "#{@backline-launch}"
)
_SCREEN = "backline-screen"
_ESCAPED = re.compile(r"\\(?:([0-7]{3})|(.))")


class PaneGone(Exception):
    pass


@dataclass(frozen=True)
class Snapshot:
    screen: Screen
    tty: str
    copy_mode: bool
    viewed: bool
    key_age: float | None
    """At least this long since a person's last key there. None when nobody is at the pane."""
    output_age: float


@dataclass(frozen=True)
class Listed:
    pid: int
    exit: str | None
    last_output: int
    launch_id: str


async def list_panes(control: Control) -> dict[str, Listed]:
    (lines,) = await control.run(f"list-panes -a -F {quote(_PANES)}")
    panes = {}
    for pane, pid, dead, status, signal, activity, launch_id in (line.split("\t") for line in lines):
        how = f"was ended by signal {signal}" if signal else f"exited with status {status}" if status else "exited"
        panes[pane] = Listed(int(pid), how if dead == "1" else None, int(activity), launch_id)
    return panes


def _age(stamp: str) -> float:
    return time.time() - int(stamp) - 1  # tmux keeps whole seconds.


def _key_age(stamp: str) -> float:
    """A key in the future was pressed before the clock was set back, and must not count until then."""
    return abs(time.time() - int(stamp)) - 1


def _capture(options: str) -> list[str]:
    """Through a buffer: tmux before 3.6 never frees what `capture-pane -p` prints to a control client."""
    return [
        f"capture-pane -b {_SCREEN} {options}",
        f"set-buffer -a -b {_SCREEN} '\\'",
        f"show-buffer -b {_SCREEN}",
        f"delete-buffer -b {_SCREEN}",
    ]


def _captured(replies: list[list[str]]) -> list[str]:
    """Only older versions escape a buffer's text. The backslash that was put after it tells which this is."""
    *rows, backslash = replies[2]
    if backslash == "\\":
        return rows
    return [_ESCAPED.sub(lambda escape: escape[2] or chr(int(escape[1], 8)), row) for row in rows]


class Pane:
    def __init__(self, control: Control, pane_id: str, pid: int) -> None:
        self.control = control
        self.id = pane_id
        self.pid = pid

    async def read(self) -> Snapshot:
        try:
            *capture, facts, clients = await self.control.run(
                *_capture(f"-e -t {self.id}"),
                f"display-message -p -t {self.id} {quote(_FACTS)}",
                f"list-clients -F {quote(_CLIENTS)}",
                chained=True,  # tmux 3.2 crashes when it is asked for the times of a pane that has gone.
            )
        except TmuxRefused:
            raise PaneGone from None
        pid, dead, in_mode, x, y, cursor, activity, window, tty, title = facts[0].split(" ", 9)
        # The runtime is the pane's own process, so another pid means that something else runs there.
        if dead == "1" or pid != str(self.pid):
            raise PaneGone
        viewers = [client.split(" ") for client in clients if client.startswith("0 ")]
        return Snapshot(
            screen=Screen(tuple(_captured(capture)), int(x), int(y), cursor == "1", title),
            tty=tty,
            copy_mode=in_mode != "0",
            viewed=any(viewer[2] == window for viewer in viewers),
            key_age=min((_key_age(viewer[1]) for viewer in viewers if viewer[3] == self.id), default=None),
            output_age=_age(activity),
        )

    async def visited_since(self, moment: float) -> bool:
        """Whether a person may have attached or typed since then, even one who has left again."""
        stamps = "#{session_last_attached} #{session_activity}"
        try:
            _, (line,) = await self.control.run(
                f"has-session -t {self.id}", f"display-message -p -t {self.id} {quote(stamps)}", chained=True
            )
        except TmuxRefused:
            raise PaneGone from None
        attached, _, active = line.partition(" ")
        # Once the clock has been set back, a time in the future is older than one that is not.
        now = time.time()
        return attached not in ("", "0") and (moment > now or moment - 1 < int(active) <= now)

    async def recent_text(self, history: int) -> list[str]:
        with suppress(TmuxRefused):
            return _captured(await self.control.run(*_capture(f"-J -S -{history} -t {self.id}")))
        return []

    async def how_it_ended(self) -> str | None:
        """None when the pane has gone, or now runs something else."""
        for _ in range(20):
            # Any child's exit makes tmux collect one that it has missed.
            await self.control.run("run-shell -b true")
            listed = (await list_panes(self.control)).get(self.id)
            if not listed or listed.pid != self.pid:
                return None
            if listed.exit not in (None, "exited"):
                return listed.exit
            await asyncio.sleep(0.01)
        return "exited"

    async def close_dead(self) -> None:
        with suppress(TmuxRefused):
            await self.control.run(f"kill-pane -t {self.id}")

    async def load(self, buffer: str, file: Path) -> None:
        await self.control.run(f"load-buffer -b {buffer} {quote(str(file).replace('#', '##'))}")

    async def has_buffer(self, buffer: str) -> bool:
        return buffer in (await self.control.run("list-buffers -F '#{buffer_name}'"))[0]

    async def delete_buffer(self, buffer: str) -> None:
        with suppress(TmuxRefused):
            await self.control.run(f"delete-buffer -b {buffer}")

    async def paste(self, buffer: str, seen: Screen) -> bool:
        return await self._if_unchanged(seen, f"paste-buffer -p -d -b {buffer} -t {self.id}")

    async def press(self, key: str, seen: Screen) -> bool:
        return await self._if_unchanged(seen, f"send-keys -t {self.id} {key}")

    async def _if_unchanged(self, seen: Screen, command: str) -> bool:
        """Test and act in one step inside tmux. Pasting into a dead pane would kill the server."""
        now = "#{pane_pid}:#{pane_dead}:#{pane_in_mode}:#{cursor_x}:#{cursor_y}:#{cursor_flag}"
        then = f"{self.pid}:0:0:{seen.cursor_x}:{seen.cursor_y}:{seen.cursor_visible:d}"
        # This fails unless it names a real option. `if-shell` would be plainer, but tmux never frees its commands.
        test = f"show-options -g -t {self.id} '#{{?#{{==:{now},{then}}},base-index,changed}}'"
        try:
            await self.control.run(test, command, chained=True)
        except TmuxRefused:
            return False
        return True


def has_unread_input(tty: str) -> bool:
    """Whether keys wait in the terminal that its program has not read, and so cannot have drawn."""
    with suppress(OSError):
        descriptor = os.open(tty, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            return any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
        finally:
            os.close(descriptor)
    return False
