"""Where this host keeps its sockets and each launch's files."""

import os
from hashlib import sha256
from pathlib import Path

from shared.config import Config
from shared.errors import Conflict
from shared.ids import new_id
from shared.secrets import write_private

# A socket's whole path must fit in about 104 bytes.
MAX_SOCKET_FOLDER = 85


class Places:
    def __init__(self, config: Config) -> None:
        self._root = config.folder("terminal")
        self.bin = config.folder("terminal/bin")
        self.launches = config.folder("terminal/launches")
        self.profiles = config.folder("terminal/profiles")
        self._kept = config.folder("terminal/agents")
        self.hook_script = self._root / "hook.pl"
        sockets = _socket_folder(self._root)
        self.hook_socket = sockets / "hooks.sock"
        self.tmux_socket = sockets / "tmux.sock"
        # Not the user's own file: its plugins could restore their sessions here, or save ours over theirs.
        own = config.home / "tmux.conf"
        self.tmux_config = own if own.exists() else Path(os.devnull)

    def host_id(self) -> str:
        """Stays with the journal, whatever the machine is called today."""
        path = self._root / "host-id"
        if not path.exists():
            write_private(path, new_id())
        return path.read_text().strip()

    def launch(self, launch_id: str) -> Path:
        return self.launches / launch_id

    def launch_socket(self, launch_id: str) -> Path:
        return self.hook_socket.with_name(f"{launch_id}.sock")

    def kept(self, agent_id: str) -> Path:
        return self._kept / agent_id

    def spool(self, launch_id: str) -> Path:
        return self.launches / launch_id / "spool"


def _socket_folder(root: Path) -> Path:
    if len(os.fsencode(root)) <= MAX_SOCKET_FOLDER:
        return root
    folder = Path(f"/tmp/backline-{os.getuid()}-{sha256(os.fsencode(root)).hexdigest()[:12]}")
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    if found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise Conflict(f"{folder} is open to other users; remove it, or choose a shorter BACKLINE_HOME.")
    return folder
