"""A Compose project's containers, found by their labels, so that any folder will do."""

import json
import os
import subprocess
from typing import IO, NoReturn

from backline.client import Json
from shared.errors import Invalid, TryLater


def _docker(*words: str, stdin: IO[bytes] | int = subprocess.DEVNULL) -> str:
    try:
        done = subprocess.run(["docker", *words], stdin=stdin, capture_output=True, text=True)
    except FileNotFoundError:
        raise Invalid("`docker` is not on the PATH; install Docker, with its Compose plugin.") from None
    if done.returncode:
        raise TryLater(f"`docker {words[0]}` failed: {done.stderr.strip()}")
    return done.stdout.strip()


def _find(project: str, service: str, *options: str) -> list[str]:
    labels = {"project": project, "service": service, "oneoff": "False"}
    filters = [f"--filter=label=com.docker.compose.{name}={value}" for name, value in labels.items()]
    return _docker("ps", "--quiet", *options, *filters).split()


def is_running(project: str, service: str) -> bool:
    return bool(_find(project, service))


def exists(project: str, service: str) -> bool:
    return bool(_find(project, service, "--all"))


class Container:
    def __init__(self, project: str, service: str, even_stopped: bool = False) -> None:
        if not (found := _find(project, service, *["--all"] * even_stopped)):
            lack, verb = ("container", "create") if even_stopped else ("running", "up --detach --wait")
            raise TryLater(
                f"The Compose project {project!r} has no {service} {lack}; "
                f"run `docker compose {verb}` in Backline's folder."
            )
        self._id = found[0]

    def _details(self) -> Json:
        details: Json = json.loads(_docker("container", "inspect", self._id))[0]
        return details

    def published(self, port: int) -> str:
        return str(self._details()["NetworkSettings"]["Ports"][f"{port}/tcp"][0]["HostPort"])

    def volume(self, path: str) -> str:
        return next(str(mount["Name"]) for mount in self._details()["Mounts"] if mount["Destination"] == path)

    def network(self) -> str:
        return str(next(iter(self._details()["NetworkSettings"]["Networks"])))

    def variable(self, name: str) -> str:
        return self.run("printenv", name)

    def run(self, *command: str) -> str:
        return _docker("exec", self._id, *command)

    def test(self, flag: str, path: str) -> bool:
        return bool(self.run("sh", "-c", 'if test "$1" "$2"; then echo yes; fi', "sh", flag, path))

    def restart(self) -> None:
        _docker("restart", self._id)

    def start(self) -> None:
        _docker("start", self._id)

    def stop(self) -> None:
        _docker("stop", self._id)

    def run_beside(self, command: list[str], volumes: dict[str, str], network: str, stdin: IO[bytes]) -> str:
        """In a new container of the same image, which is then removed. `volumes` are by path."""
        options = ["--rm", "--interactive", "--cap-drop=ALL", f"--network={network}", f"--entrypoint={command[0]}"]
        options += [f"--volume={name}:{path}" for path, name in volumes.items()]
        return _docker("run", *options, self._details()["Image"], *command[1:], stdin=stdin)

    def enter(self, *command: str) -> NoReturn:
        # The image knows few terminal types. Docker's own detach keys would hold back every Ctrl-p.
        options = ["--interactive", "--tty", "--env=TERM=xterm-256color", "--detach-keys=ctrl-],ctrl-]"]
        os.execvp("docker", ["docker", "exec", *options, self._id, *command])
