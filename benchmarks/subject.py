"""What the measurements need from a hub. Everything that is timed is here, so it is the same for both."""

import json
import subprocess
import time
from abc import ABC, abstractmethod
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection

import psutil

from benchmarks.standin import Standin
from tests.support.standin_github import SECRET
from tests.support.waiting import eventually


class Refused(Exception):
    """Its arguments are the status and the reply."""


class Subject(ABC):
    """A hub in the scratch folder `root`, with the stand-in agent on its PATH as `claude`."""

    name: str
    program: str
    port: int
    environment: dict
    process = None
    token = ""

    def __init__(self, root):
        self.root = root

    @abstractmethod
    def spawn(self):
        """Start the hub's process and return it."""

    @abstractmethod
    def read_token(self): ...

    @abstractmethod
    def launch(self, folder):
        """Start `claude` in the folder, as an agent of the folder's name."""

    @abstractmethod
    def message(self, name, text):
        """The body for POST /api/messages."""

    @abstractmethod
    def inspect(self, name):
        """The agent's `state`, delivery `condition` and `evidence`."""

    @abstractmethod
    def count_waiting(self):
        """How many stored messages wait, over all agents."""

    @abstractmethod
    def watch_for_deaths(self, names):
        """Do whatever the hub asks of a user who wants these agents' deaths reported."""

    @abstractmethod
    def alerts(self):
        """The text of each alert raised so far; a later call may leave out those already returned."""

    def expect_webhooks(self):
        """Before the start. With no token, neither hub calls GitHub."""
        self.environment["GITHUB_WEBHOOK_SECRET"] = SECRET

    def start(self):
        """Return the seconds until /health answers 200."""
        began = time.perf_counter()
        self.process = self.spawn()
        eventually(self.is_healthy, within=60, every=0.01)
        seconds = time.perf_counter() - began
        self.token = self.read_token()
        return seconds

    def is_healthy(self):
        assert self.process.poll() is None, f"{self.name} exited"
        with suppress(ConnectionError), self.connect() as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        return False

    def processes(self):
        """The hub and all it runs. The tmux server detaches itself, so it and the agents are not among them."""
        hub = psutil.Process(self.process.pid)
        return [hub, *hub.children(recursive=True)]

    def stop(self):
        self.process.terminate()
        self.process.wait(30)

    def crash(self):
        _kill(self.processes())
        self.process.wait(30)

    def close(self):
        if self.process and self.process.poll() is None:
            self.crash()
        for path in self.tmux_sockets():
            # After `kill-server`, Claude Code would spend the start of the next measurement on its exit.
            found = subprocess.run(["tmux", "-S", path, "display-message", "-p", "#{pid}"], capture_output=True)
            if found.returncode == 0:
                server = psutil.Process(int(found.stdout))
                _kill([*server.children(recursive=True), server])

    def tmux_sockets(self):
        return {path for path in (self.root / "tmux").rglob("*") if path.is_socket()}

    def connect(self):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=100)
        connection.connect()
        return closing(connection)

    def request(self, connection, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        connection.request(method, path, None if body is None else json.dumps(body).encode(), headers)
        response = connection.getresponse()
        reply = response.read()
        if response.status != 200:
            raise Refused(response.status, f"{method} {path}: {reply}")
        return json.loads(reply)

    def call(self, method, path, body=None):
        with self.connect() as connection:
            return self.request(connection, method, path, body)

    def post(self, connection, name, text, **fields):
        return self.request(connection, "POST", "/api/messages", self.message(name, text) | fields)

    def send(self, name, text, **fields):
        """Return when the request began, on the clock of the stand-ins' logs. Connecting is not timed."""
        with self.connect() as connection:
            began = time.time()
            self.post(connection, name, text, **fields)
        return began

    def run(self, *words):
        """Return the command's seconds and output."""
        began = time.perf_counter()
        done = subprocess.run(
            [self.program, *words], env=self.environment, cwd=self.root, input="", capture_output=True, text=True
        )
        seconds = time.perf_counter() - began
        assert done.returncode == 0, done.stdout + done.stderr
        return seconds, done.stdout

    def folders(self, count):
        folders = [self.root / "projects" / f"agent{number:02}" for number in range(count)]
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        return folders

    def launch_all(self, folders):
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.launch, folders))

    def standins(self, count):
        """Start the hub and this many stand-in agents, ready for a message."""
        self.start()
        folders = self.folders(count)
        self.launch_all(folders)
        agents = [Standin(folder) for folder in folders]
        # The peer calls an agent ready on sight of its prompt, then takes that back when the first hook arrives.
        eventually(lambda: all(agent.hook_seconds("SessionStart") for agent in agents))
        self.until_ready(*(agent.name for agent in agents))
        return agents

    def until_ready(self, *names):
        for name in names:
            eventually(lambda name=name: self.inspect(name)["condition"] == "ready", within=60, every=0.1)
        time.sleep(0.05)  # What the last request or turn left the hub to do stays out of the next sample.

    def hold(self, agent):
        """Start a turn that lasts until the agent is released."""
        self.send(agent.name, "%%hold")
        eventually(lambda: self.inspect(agent.name)["state"] == "busy")


def _kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
