"""Having the system start the hub at login, and again if it fails: a systemd user unit, or a launchd agent."""

import os
import plistlib
import subprocess
import sys
from abc import ABC, abstractmethod
from hashlib import sha256
from pathlib import Path

from shared.config import Config
from shared.errors import Problem
from shared.secrets import write_private

# A service starts with almost no environment. Keys are left out, since its file is no place for them.
_KEPT = (
    "PATH",
    "SHELL",
    "LANG",
    "BACKLINE_BIND",
    "BACKLINE_NAME",
    "BACKLINE_URL",
    "BACKLINE_NATS_BIND",
    "BACKLINE_NATS_PORT",
)
# Runs the hub with the variables of the home's `env` file, if there is one.
_START = 'set -a; [ ! -f "$BACKLINE_HOME/env" ] || . "$BACKLINE_HOME/env"; exec "$0" -P -m backline up'


class Manager(ABC):
    path: Path

    def __init__(self, config: Config) -> None:
        default = config.home == Path("~/.backline").expanduser()
        self.name = "backline" if default else f"backline-{sha256(os.fsencode(config.home)).hexdigest()[:8]}"
        self.command = ["/bin/sh", "-c", _START, sys.executable]
        self.environment = {name: os.environ[name] for name in _KEPT if name in os.environ}
        self.environment |= {"BACKLINE_HOME": str(config.home), "BACKLINE_PORT": str(config.port)}

    def write(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_private(self.path, self.describe(), 0o644)

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def check(self) -> None:
        """Raise if the manager cannot be reached."""

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...


def _run(*command: str, check: bool = True) -> None:
    try:
        subprocess.run(command, capture_output=True, text=True, timeout=60, check=check)
    except (OSError, subprocess.SubprocessError) as error:
        said = (getattr(error, "stderr", None) or str(error)).strip()
        raise Problem(f"`{' '.join(command)}` failed ({said}); use `backline up --detach` here instead.") from None


def _unit_word(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%").replace("\n", "\\n") + '"'


class Systemd(Manager):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        settings = Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config").expanduser()
        self.path = settings / "systemd" / "user" / f"{self.name}.service"

    def describe(self) -> str:
        lines = [
            "[Unit]\nDescription=Backline\nStartLimitIntervalSec=0\n\n[Service]",
            f"ExecStart={' '.join(_unit_word(word).replace('$', '$$') for word in self.command)}",
            *(f"Environment={_unit_word(f'{name}={value}')}" for name, value in self.environment.items()),
            "Restart=on-failure\nRestartSec=2\n# Agents outlive the hub.\nKillMode=process",
            "\n[Install]\nWantedBy=default.target\n",
        ]
        return "\n".join(lines)

    def check(self) -> None:
        _run("systemctl", "--user", "daemon-reload")

    def start(self) -> None:
        self.check()
        _run("systemctl", "--user", "enable", "--now", self.path.name)

    def stop(self) -> None:
        _run("systemctl", "--user", "disable", "--now", self.path.name)


class Launchd(Manager):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.path = Path("~/Library/LaunchAgents").expanduser() / f"{self.name}.plist"
        self._domain = f"gui/{os.getuid()}"

    def describe(self) -> str:
        job = {
            "Label": self.name,
            "ProgramArguments": self.command,
            "EnvironmentVariables": self.environment,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "AbandonProcessGroup": True,
        }
        return plistlib.dumps(job).decode()

    def check(self) -> None:
        _run("launchctl", "print", self._domain)

    def start(self) -> None:
        _run("launchctl", "bootstrap", self._domain, str(self.path))

    def stop(self) -> None:
        _run("launchctl", "bootout", self._domain, str(self.path), check=False)  # It fails if already unloaded.


def manager(config: Config) -> Manager:
    return Launchd(config) if sys.platform == "darwin" else Systemd(config)
