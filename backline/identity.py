"""Who runs this process, and how each of their ids is known. It can be read only while they are all alive."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from backline.client import Json
from shared import processes

_WRAPPERS = ("sh", "bash", "dash", "zsh", "env", "uv", "uvx", "pipx")
_EDITORS = ("code", "code-insiders", "codium", "cursor", "windsurf", "electron")


class Ancestor(NamedTuple):
    pid: int
    name: str
    started: float


def introduction() -> Json:
    folder = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    ancestors, pid = _ancestors(), os.getpid()
    ids = _known("self", cwd=Path.cwd()) | _cli(folder, ancestors)
    cwd = ids["cwd"]["value"]
    process = {"started": processes.started(pid), "boot": processes.boot(), "namespace": processes.namespace()}
    return {"pid": pid, **process, "cwd": cwd, "ids": ids | _window(folder, ancestors, Path(cwd))}


def _ancestors() -> list[Ancestor]:
    found = []
    with suppress(psutil.Error):
        for parent in psutil.Process().parents():
            found.append(Ancestor(parent.pid, parent.name(), parent.create_time()))
    return found


def _known(evidence: str, **values: object) -> Json:
    return {name: {"value": str(value)[:4096], "evidence": evidence} for name, value in values.items() if value}


def _fields(file: Path, *names: str) -> Json:
    """The others are dropped as they are parsed: an IDE's lock holds its token."""
    with suppress(OSError, ValueError):
        found = json.loads(file.read_bytes(), object_pairs_hook=lambda pairs: {k: v for k, v in pairs if k in names})
        return found if isinstance(found, dict) else {}
    return {}


def _cli(folder: Path, ancestors: list[Ancestor]) -> Json:
    """The nearest process that is more than a wrapper. Any further up only started that one."""
    for each in ancestors:
        file, said = folder / "sessions" / f"{each.pid}.json", Json()
        with suppress(OSError):
            if file.stat().st_mtime >= each.started - 2:  # A session that was killed leaves its file behind.
                said = _fields(file, "sessionId", "name", "cwd")
        if said or each.name not in _WRAPPERS:
            walked = _known("ppid-walk", cli_pid=each.pid, name=f"{each.name}-{each.pid}")
            return walked | _known(
                "presence", transcript=said.get("sessionId"), name=said.get("name"), cwd=said.get("cwd")
            )
    return {}


def _window(folder: Path, ancestors: list[Ancestor], cwd: Path) -> Json:
    """An editor's windows share its main process, so of its locks, the one whose workspace holds the folder wins."""
    pids, candidates = [each.pid for each in ancestors], []
    for file in sorted((folder / "ide").glob("*.lock")):
        if (lock := _fields(file, "pid", "workspaceFolders", "ideName")).get("pid") in pids:
            folders = lock.get("workspaceFolders")
            for workspace in map(str, folders if folders and isinstance(folders, list) else [""]):
                ids = _known("lockfile", window=file.stem, workspace=workspace, editor=lock.get("ideName"))
                fit = len(workspace) if cwd.is_relative_to(workspace) else 0
                candidates.append((fit, _known("ppid-walk", window_pid=lock["pid"]) | ids))
    if candidates:
        return max(candidates, key=lambda candidate: candidate[0])[1]
    return _known(
        "ppid-walk", window_pid=next((each.pid for each in ancestors[::-1] if each.name.lower() in _EDITORS), 0)
    )
