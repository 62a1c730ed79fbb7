"""A Compose project's containers, found by their labels, so that any folder will do."""

import json
import os
import subprocess
from typing import NoReturn

from backline.client import Json
from shared.errors import Invalid, TryLater


def _docker(*words: str) -> str:
    try:
        done = subprocess.run(["docker", *words], stdin=subprocess.DEVNULL, capture_output=True, text=True)
    except FileNotFoundError:
        raise Invalid("`docker` is not on the PATH; install Docker, with its Compose plugin.") from None
    if done.returncode:
        raise TryLater(f"`docker {words[0]}` failed: {done.stderr.strip()}")
    return done.stdout.strip()


class Container:
    def __init__(self, project: str, service: str) -> None:
        labels = {"project": project, "service": service, "oneoff": "False"}
        filters = [f"--filter=label=com.docker.compose.{name}={value}" for name, value in labels.items()]
        if not (found := _docker("ps", "--quiet", *filters).split()):
            raise TryLater(
                f"The Compose project {project!r} has no {service} running; "
                "run `docker compose up --detach --wait` in Backline's folder."
            )
        self._id = found[0]

    def _details(self) -> Json:
        details: Json = json.loads(_docker("container", "inspect", self._id))[0]
        return details

    def published(self, port: int) -> str:
        return str(self._details()["NetworkSettings"]["Ports"][f"{port}/tcp"][0]["HostPort"])

    def variable(self, name: str) -> str:
        return self.run("printenv", name)

    def run(self, *command: str) -> str:
        return _docker("exec", self._id, *command)

    def test(self, flag: str, path: str) -> bool:
        return bool(self.run("sh", "-c", 'if test "$1" "$2"; then echo yes; fi', "sh", flag, path))

    def restart(self) -> None:
        _docker("restart", self._id)

    def enter(self, *command: str) -> NoReturn:
        # The image knows few terminal types. Docker's own detach keys would hold back every Ctrl-p.
        options = ["--interactive", "--tty", "--env=TERM=xterm-256color", "--detach-keys=ctrl-],ctrl-]"]
        os.execvp("docker", ["docker", "exec", *options, self._id, *command])
