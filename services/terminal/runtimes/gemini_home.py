"""Gemini CLI takes hooks only from its home, so each agent gets one: links to the user's, and one more extension."""

import shutil
from collections.abc import Collection, Mapping
from pathlib import Path

from shared.secrets import write_private

# Conversations and their index stay with the agent.
_OWN = ("tmp", "history", "projects.json", "extensions", "policies")
_POLICY = '[[rule]]\nmcpName = "backline"\ntoolName = "*"\ndecision = "allow"\npriority = 1\n'


def build(home: Path, users_home: Path, extension: Mapping[str, str]) -> None:
    ours, theirs = home / ".gemini", users_home / ".gemini"
    _link(home, [users_home / ".agents", users_home / ".env"])
    _link(ours, [path for path in theirs.glob("*") if path.name not in _OWN])
    _link(ours / "extensions", [path for path in theirs.glob("extensions/*") if path.name != "backline"])
    # Copies, since it passes over a policy that is a link, and `--policy` would replace the user's.
    shutil.rmtree(ours / "policies", ignore_errors=True)
    files = {f"policies/{path.name}": path.read_text() for path in theirs.glob("policies/*.toml")}
    files |= {"policies/backline.toml": _POLICY}
    files |= {f"extensions/backline/{name}": text for name, text in extension.items()}
    for name, text in files.items():
        (ours / name).parent.mkdir(parents=True, exist_ok=True)
        write_private(ours / name, text)


def _link(folder: Path, targets: Collection[Path]) -> None:
    """What the agent made for itself stays, such as a sign-in, unless the user has a file of that name."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    for path in folder.iterdir():
        if path.is_symlink():
            path.unlink()
    for target in targets:
        link = folder / target.name
        if target.exists() and not link.is_dir():
            link.unlink(missing_ok=True)
            link.symlink_to(target)
