"""A real hub in a scratch folder, with a bare environment, driven as a user would drive it."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx

from backline.hub import programs
from shared.config import SERVICES
from tests.support.waiting import eventually

SUPPORT = Path(__file__).parent
BACKLINE = str(Path(sys.executable).with_name("backline"))
_NOTIFIER = 'file=$1; shift; [ ! -e "$file.down" ] && printf "%s\\0" "$@" "-end-" >>"$file"'


def free_port():
    """From below the system's own range, so that no outgoing connection takes it across a restart."""
    while True:
        port = 10000 + int.from_bytes(os.urandom(2)) % 20000
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def write_script(path, command):
    path.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    path.chmod(0o755)


class Hub:
    """With `apart`, each service has its own process and its own home, as under Compose."""

    def __init__(self, root, apart=False):
        self.root, self.apart, self.port = Path(root), apart, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.home = self.home_of("gateway")
        self.processes = {}
        for folder in ("bin", "user", "tmux"):
            (self.root / folder).mkdir(parents=True)
        write_script(self.root / "bin" / "claude", [sys.executable, "-IS", str(SUPPORT / "standin_agent.py")])
        for name in ("notify-send", "osascript"):  # First on the PATH, so that no test reaches a real desktop.
            write_script(self.root / "bin" / name, ["/bin/sh", "-c", _NOTIFIER, name, str(self.root / "desktop")])
        for name in programs.NEEDED:
            (self.root / "bin" / name).symlink_to(programs.find(name))
        self.environment = {
            "PATH": f"{self.root / 'bin'}:/usr/bin:/bin",
            "HOME": str(self.root / "user"),
            "TMUX_TMPDIR": str(self.root / "tmux"),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "BACKLINE_HOME": str(self.home),
            "BACKLINE_PORT": str(self.port),
        }
        self.sockets = set()
        self.api = httpx.Client(base_url=self.url, timeout=100, trust_env=False)

    def home_of(self, part):
        return self.root / (f"home-{part}" if self.apart else "home")

    def launch(self, fault=None):
        """Start whatever does not run, and wait for none of it."""
        for part in ("nats", *SERVICES) if self.apart else ("hub",):
            if part not in self.processes:
                self.start_part(part, fault)

    def start(self, fault=None):
        self.launch(fault)
        self.api.headers["Authorization"] = f"Bearer {self.secret('gateway', 'BACKLINE_TOKEN')}"
        eventually(self.is_healthy, within=60)
        return self

    def start_part(self, part, fault=None, name=None, **variables):
        """`fault` names what to plant from `faults.py`. `name` tells a second copy apart."""
        name = name or part
        environment = self.environment | {"BACKLINE_HOME": str(self.home_of(name))} | variables
        if part not in ("hub", "nats"):
            scheme = "tls" if "BACKLINE_NATS_BIND" in environment else "nats"
            environment["BACKLINE_NATS_URL"] = f"{scheme}://127.0.0.1:{self.nats_port(part)}"
            environment["BACKLINE_NATS_TOKEN"] = self.secret("nats", "BACKLINE_NATS_TOKEN")
        return self._up(name, [] if part == "hub" else ["--only", part], environment, fault)

    def _up(self, name, options, environment, fault=None):
        command = [sys.executable, "-P", str(SUPPORT / "faults.py"), fault] if fault else [BACKLINE]
        with (self.root / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                [*command, "up", *options],
                env=environment, cwd=self.root, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip
        return self.processes[name]

    def home_of_host(self, name):
        return self.root / f"host-{name}"

    def invite(self, name):
        return self.json("host", "add", name, "--address", f"127.0.0.1:{self.nats_port(name)}")["invite"]

    def join(self, name, invite=None):
        """Add a host as a user would, and start it. Returns the variables of a shell there."""
        there = {"BACKLINE_HOME": str(self.home_of_host(name)), "BACKLINE_PORT": str(free_port())}
        self.run("host", "join", input=invite or self.invite(name), environment=there)
        self._up(name, [], self.environment | there)
        answering = {"name": name, "state": "answering"}.items()
        eventually(lambda: any(answering <= host.items() for host in self.call("GET", "/api/hosts")["items"]), 60)
        return there

    def nats_port(self, part):
        return int(eventually(lambda: self._read(self.home_of("nats") / "nats" / "port")))

    def tmux_pid(self):
        (path,) = self.sockets
        return int(subprocess.check_output(["tmux", "-S", path, "display-message", "-p", "#{pid}"]))

    def secret(self, part, name):
        return eventually(lambda: self._read(self.home_of(part) / "secrets" / name), within=60)

    @staticmethod
    def _read(path):
        return path.exists() and path.read_text()

    def is_healthy(self):
        assert all(process.poll() is None for process in self.processes.values()), self.logs()
        with suppress(httpx.TransportError):
            return self.api.get("/health").status_code == 200
        return False

    def kill(self, *parts, how=signal.SIGKILL):
        ending = [self.processes.pop(part) for part in parts or list(self.processes)]
        for process in ending:
            process.send_signal(how)
        try:
            for process in ending:
                process.wait(60)
        finally:
            for process in ending:
                process.kill()

    def close(self):
        self.kill(how=signal.SIGTERM)
        for path in self.sockets:
            subprocess.run(["tmux", "-S", path, "kill-server"], capture_output=True)
        self.api.close()

    def logs(self):
        return "".join(f"--- {path.name}\n{path.read_text()}" for path in sorted(self.root.glob("*.log")))

    def run(self, *words, cwd=None, check=True, input=None, environment=None):
        done = subprocess.run(
            [BACKLINE, *map(str, words)], cwd=cwd or self.root, input=input or "", capture_output=True, text=True,
            env=self.environment | (environment or {}), timeout=120,
        )  # fmt: skip
        assert not check or done.returncode == 0, done.stderr
        return done

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)

    def refusal(self, *words, **options):
        done = self.run(*words, check=False, **options)
        assert done.returncode != 0 and "Traceback" not in done.stderr, done
        return done.stderr

    def call(self, method, path, **body):
        response = self.api.request(method, path, json=body or None)
        assert response.status_code == 200, response.text
        return response.json()

    def set(self, key, value):
        self.call("PUT", f"/api/settings/{key}", value=value)

    def alerts(self):
        return self.call("GET", "/api/alerts")["items"]

    def with_a_desktop(self):
        """Before it starts. Its notifications are in `desktop()`."""
        self.environment["DISPLAY"] = "stand-in"
        return self

    def desktop(self):
        """The title and text of each notification so far."""
        shown = (self._read(self.root / "desktop") or "").split("\0-end-\0")[:-1]
        return [tuple(words.split("\0")[-2:]) for words in shown]

    def notices(self):
        """Past alerts, oldest first."""
        return self.call("GET", "/api/alerts/history?limit=1000")["items"][::-1]

    def message(self, message_id):
        return self.call("GET", f"/api/messages/{message_id}")

    def until(self, message_id, within=20, **wanted):
        """Wait until a message's fields have these values."""
        return _until(lambda: self.message(message_id), wanted, within)

    def metric(self, name):
        return float(re.search(rf"^{re.escape(name)} (\S+)", self.api.get("/metrics").text, re.MULTILINE)[1])

    def folder(self, name):
        path = self.root / "projects" / name
        path.mkdir(parents=True, exist_ok=True)
        return path

    def agent(self, name="app", runtime=None, inbox_only=None, **script):
        """Start an agent. By default it is the stand-in, and `script` holds its options."""
        folder = self.folder(name)
        if script:
            (folder / "standin.json").write_text(json.dumps(script))
        started = self.call("POST", "/api/agents", dir=str(folder), runtime=runtime, inbox_only=inbox_only)
        return Agent(self, started)

    def agent_by_command(self, folder, *options):
        return Agent(self, self.json("agent", "start", *options, cwd=self.folder(folder)))


def _until(read, wanted, within):
    latest = {}

    def matches():
        latest.update(read())
        return all(latest[field] == value for field, value in wanted.items())

    try:
        eventually(matches, within)
    except AssertionError:
        raise AssertionError(f"wanted {wanted}, got {latest}") from None
    return latest


class Agent:
    def __init__(self, hub, started):
        self.hub, self.started = hub, started
        self.name, self.folder = started["name"], Path(started["dir"])
        self.pane, self.socket = started["pane"], started["tmux_socket"]
        hub.sockets |= {self.socket} - {None}

    def inspect(self):
        return self.hub.call("GET", f"/api/agents/{self.name}")

    def until(self, within=20, **wanted):
        return _until(self.inspect, wanted, within)

    def send(self, text, **fields):
        return self.hub.call("POST", "/api/messages", to=self.name, text=text, **fields)

    def tell(self, text, **fields):
        return self.send(text, **fields)["id"]

    def deliver(self, text, **fields):
        return self.hub.until(self.tell(text, **fields), outcome="delivered")["id"]

    def inbox(self):
        return self.hub.call("GET", f"/api/agents/{self.name}/inbox")["items"]

    def token(self):
        return self.hub.call("POST", f"/api/agents/{self.name}/tokens")["token"]

    def tmux(self, *words):
        command = ["tmux", "-u", "-S", self.socket, words[0], "-t", self.pane, *words[1:]]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def screen(self):
        return self.tmux("capture-pane", "-p", "-J")

    def type(self, text):
        self.tmux("send-keys", "-l", "--", text)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    # The rest is for the stand-in.

    def events(self, kind):
        lines = (self.folder / "standin.log").read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def submitted(self):
        return [event["text"] for event in self.events("submit")]

    def bodies(self):
        """What was submitted, without the envelope."""
        return [re.sub(r"^\[via:[^\]]*\] ", "", text).removesuffix(" ") for text in self.submitted()]

    def input(self):
        return "".join(event["text"] for event in self.events("input"))

    @property
    def pid(self):
        return self.events("start")[-1]["pid"]

    def script(self, **options):
        reloads = len(self.events("reloaded"))
        (self.folder / "standin.json").write_text(json.dumps(options))
        os.kill(self.pid, signal.SIGUSR1)
        eventually(lambda: len(self.events("reloaded")) > reloads)

    def hold(self):
        """Start a turn that lasts until `release`."""
        self.deliver("%%hold")
        self.until(state="busy")

    def release(self):
        self.script(release=len(self.events("reloaded")) + 1)
