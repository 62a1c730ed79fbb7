"""Creating, renaming and ending agents' sessions, through libtmux. Each call blocks: use a thread."""

import os
import socket
from pathlib import Path
from typing import TYPE_CHECKING

from shared.errors import TryLater

if TYPE_CHECKING:
    from libtmux import Server

WIDTH, HEIGHT = 200, 50


def default_socket() -> str:
    folder = Path(os.environ.get("TMUX_TMPDIR") or "/tmp").resolve() / f"tmux-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    return str(folder / "default")


def is_listening(path: str) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.settimeout(1)
        try:
            probe.connect(path)
        except (FileNotFoundError, ConnectionRefusedError):
            return False
        except OSError:
            pass  # Too busy to accept, which is no sign that its agents are gone.
        return True


def _server(path: str) -> "Server":
    from libtmux import Server

    return Server(socket_path=path, timeout=10)


def _session_name(server: "Server", agent_name: str, launch_id: str) -> str:
    name = agent_name.replace(".", ",")  # A dot would split a tmux target.
    return f"{name}-{launch_id[:4]}" if server.has_session(name) else name


def create(path: str, agent_name: str, launch_id: str, script: Path) -> tuple[str, int]:
    """The new pane's id and process."""
    server = _server(path)
    # With several words tmux runs the command itself, not through the user's shell and its start-up files.
    created = server.cmd(
        *("new-session", "-d", "-s", _session_name(server, agent_name, launch_id), "-n", agent_name),
        *("-x", str(WIDTH), "-y", str(HEIGHT), "-P", "-F", "#{pane_id} #{pane_pid}", "/bin/sh", str(script)),
    )
    if created.returncode or not created.stdout:
        raise TryLater(f"tmux could not start a session ({' '.join(created.stderr)}); run `backline doctor`.")
    pane, pid = created.stdout[0].split()
    return pane, int(pid)


def rename(path: str, pane: str, agent_name: str, launch_id: str) -> None:
    server = _server(path)
    server.cmd("rename-session", "-t", pane, _session_name(server, agent_name, launch_id))
    server.cmd("rename-window", "-t", pane, agent_name)


def close(path: str, pane: str) -> None:
    """Only our pane: any that a person opened beside it are theirs."""
    _server(path).cmd("kill-pane", "-t", pane)
