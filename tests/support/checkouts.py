"""A checkout whose origin is named as on GitHub, and whose pushes go to a folder."""

import subprocess


def git(hub, folder, *words):
    return subprocess.run(
        ["git", "-C", folder, *words], env=hub.environment, capture_output=True, text=True, check=True
    ).stdout.strip()


def checkout(hub, name):
    folder, remote = hub.folder(name), hub.root / f"{name}.git"
    git(hub, hub.root, "init", "--bare", remote)
    git(hub, folder, "init", "--initial-branch=main")
    settings = {"user.name": "Test", "user.email": "test@example.org", "remote.origin.pushurl": remote}
    git(hub, folder, "remote", "add", "origin", f"https://github.com/acme/{name}.git")
    for key, value in settings.items():
        git(hub, folder, "config", key, value)
    (folder / ".gitignore").write_text(".env\n__pycache__/\n")
    git(hub, folder, "add", ".")
    git(hub, folder, "commit", "-m", "Begin")
    git(hub, folder, "push", "origin", "main")
    return folder
