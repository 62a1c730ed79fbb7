"""One long-lived control-mode client per tmux server. It spares a process for every read and paste."""

import asyncio
import os
import subprocess
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from prometheus_client import Counter

from services.terminal.tmux.sessions import is_listening
from shared import secrets
from shared.bus import Spawn
from shared.errors import TryLater
from shared.waiting import Changes

COMMANDS = Counter("backline_tmux_commands", "Commands sent to tmux.")
ANSWER_SECONDS = 5
_STRUCTURAL = (b"%sessions-changed", b"%unlinked-window", b"%window-pane-changed", b"%window-close")
_CLIENT_MOVED = (b"%client-detached", b"%client-session-changed", b"%session-window-changed", b"%window-pane-changed")


class TmuxRefused(Exception):
    """tmux answered with an error, so the command did nothing."""


class TmuxAway(TryLater):
    """There was no answer, so the command may or may not have run."""


def quote(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


@cache
def _outside_our_unit() -> list[str]:
    """Stopping a systemd unit ends all that it started, so the tmux server needs a scope of its own."""
    if "INVOCATION_ID" in os.environ:
        for manager in (["--user"], ["--no-ask-password"]):
            scope = ["systemd-run", *manager, "--scope", "--quiet", "--collect"]
            with suppress(OSError, subprocess.SubprocessError):
                subprocess.run([*scope, "true"], capture_output=True, timeout=5, check=True)
                return scope
    return []


class Control:
    def __init__(
        self,
        socket: str,
        config_file: Path | None,
        spawn: Spawn,
        on_change: Callable[[], None],
        on_mode: Callable[[str], None],
    ) -> None:
        self.socket = socket
        self.client_changes = Changes()
        self._config_file = config_file
        self._spawn = spawn
        self._on_change = on_change
        self._on_mode = on_mode
        self._process: asyncio.subprocess.Process | None = None
        self._last: asyncio.subprocess.Process | None = None
        self._connecting = asyncio.Lock()
        self._probe: asyncio.Task[bool] | None = None
        self._replies: deque[list[asyncio.Future[list[str] | TmuxRefused | None]]] = deque()
        """For each line sent, the replies that it still owes."""

    @property
    def connected(self) -> bool:
        return self._process is not None

    async def server_lives(self) -> bool:
        """Every pane asks at once after a restart. They share a probe, as each costs tmux a pass over its sessions."""
        if self.connected:
            return True
        if not self._probe or self._probe.done():
            self._probe = asyncio.create_task(asyncio.to_thread(is_listening, self.socket))
        return await asyncio.shield(self._probe)

    async def run(self, *commands: str, chained: bool = False) -> list[list[str]]:
        """Send commands in one write, which tmux runs with no pane output in between.

        `chained` commands share a line, so tmux drops the rest once one has failed.
        """
        process = self._process or await self.connect()
        loop = asyncio.get_running_loop()
        waiting = [loop.create_future() for _ in commands]
        self._replies.extend([waiting.copy()] if chained else ([reply] for reply in waiting))
        COMMANDS.inc(len(commands))
        assert process.stdin
        try:
            process.stdin.write((" ; " if chained else "\n").join(commands).encode() + b"\n")
            async with asyncio.timeout(ANSWER_SECONDS):
                await waiting[-1]
        except (TimeoutError, RuntimeError, OSError):  # uvloop raises RuntimeError on a closed pipe.
            self._disconnect(process)
            raise TmuxAway("tmux is not answering; run `backline doctor`.") from None
        results = []
        for reply in waiting:
            if (result := reply.result()) is None:
                raise TmuxAway("The connection to tmux was lost; try again.")
            if isinstance(result, TmuxRefused):
                raise result
            results.append(result)
        return results

    async def connect(self) -> asyncio.subprocess.Process:
        """Start the server too, if there is none."""
        async with self._connecting:
            if self._process:
                return self._process
            environment = secrets.without_secrets()
            environment.pop("TMUX", None)
            await self._see_off_last_client(environment)
            # The client needs a session. This one ends after this process, and an empty server with it. With
            # `destroy-unattached`, tmux 3.3 crashes if another client leaves while ours is on its way out.
            command = [*await asyncio.to_thread(_outside_our_unit), "tmux", "-u", "-S", self.socket]
            command += ["-f", str(self._config_file)] if self._config_file else []
            command += f"-C new-session -A -s _backline-{os.getpid()} -n hub -f no-output perl -e".split()
            command += [f"sleep 1 while kill 0, {os.getpid()}", ";", "set-option", "-w", "remain-on-exit", "off"]
            process = self._last = await asyncio.create_subprocess_exec(
                *command,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                env=environment,
                cwd="/",
                start_new_session=True,
            )
            assert process.stdout
            try:
                async with asyncio.timeout(ANSWER_SECONDS):
                    await process.stdout.readuntil(b"%session-changed")
            except (TimeoutError, asyncio.IncompleteReadError) as error:
                self._disconnect(process)
                said = getattr(error, "partial", b"no answer").decode(errors="replace").strip()
                raise TmuxAway(f"tmux did not start on {self.socket} ({said}); run `backline doctor`.") from None
            self._process = process
            self._spawn(self._read(process, process.stdout))
            return process

    async def _see_off_last_client(self, environment: dict[str, str]) -> None:
        """tmux 3.3 crashes, with every agent, if one client leaves while a control client is half connected."""
        if self._last:
            with suppress(ProcessLookupError):
                self._last.kill()
        # Any answer, even that no server runs, comes after the server has noticed.
        ask, quiet = ["tmux", "-S", self.socket, "list-clients"], subprocess.DEVNULL
        try:
            await asyncio.to_thread(
                subprocess.run, ask, stdin=quiet, stdout=quiet, stderr=quiet, env=environment, timeout=ANSWER_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise TmuxAway("tmux is not answering; run `backline doctor`.") from None

    async def _read(self, process: asyncio.subprocess.Process, output: asyncio.StreamReader) -> None:
        rest, guard, block = b"", b"", list[str]()
        try:
            while (chunk := await output.read(1 << 20)) and self._process is process:
                *lines, rest = (rest + chunk).split(b"\n")
                for line in lines:
                    if not guard:
                        if line.startswith(b"%begin"):
                            guard, block = line.removeprefix(b"%begin"), []
                        else:
                            self._notified(line)
                    elif line.endswith(guard) and line.removesuffix(guard) in (b"%end", b"%error"):
                        if guard.endswith(b" 1"):  # 0 marks a command that this client did not send.
                            self._answer(block if line.startswith(b"%end") else TmuxRefused(" ".join(block)))
                        guard = b""
                    else:
                        block.append(line.decode(errors="replace"))
        finally:
            self._disconnect(process)
        self._on_change()

    def _answer(self, result: list[str] | TmuxRefused | None) -> None:
        if not self._replies:
            return
        owed = self._replies.popleft()
        answered = 1 if isinstance(result, list) else len(owed)
        for reply in owed[:answered]:
            if not reply.done():
                reply.set_result(result)
        if owed[answered:]:
            self._replies.appendleft(owed[answered:])

    def _notified(self, line: bytes) -> None:
        if line.startswith(_CLIENT_MOVED):
            self.client_changes.announce()
        if line.startswith(_STRUCTURAL):
            self._on_change()
        elif line.startswith(b"%pane-mode-changed"):
            self._on_mode(line.split()[1].decode())

    def _disconnect(self, process: asyncio.subprocess.Process) -> None:
        if process.stdin:
            process.stdin.close()  # The client detaches at the end of its input.
        if self._process is process:
            self._process = None
            while self._replies:
                self._answer(None)
