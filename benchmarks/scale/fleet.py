"""A hub and a second host, each with its own home, process and tmux server."""

import itertools
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.backline_hub import Backline
from benchmarks.standin import Standin
from benchmarks.subject import Refused
from tests.support.hub import Hub
from tests.support.waiting import eventually

HOSTS = FIRST, SECOND = "first", "second"
CLIENTS = 16
BATCH = 100
RETRIES = 9


class Fleet(Backline):
    def __init__(self, root):
        super().__init__(root)
        self.environment["BACKLINE_NAME"] = FIRST
        self.second = Hub(root / SECOND)
        self.agents, self.retries = [], 0

    def message(self, name, text):
        return super().message(name, text) | {"key": uuid.uuid4().hex}

    def request(self, *request):
        """As `tell` does, it asks again with the same key when the hub says to try later."""
        for _ in range(RETRIES):
            try:
                return super().request(*request)
            except Refused as refusal:
                if refusal.args[0] != 503:
                    raise
                self.retries += 1
                time.sleep(0.2)
        return super().request(*request)

    def join(self):
        self.second.run("host", "join", input=self.hub.invite(SECOND))
        self.second.launch()
        eventually(lambda: [host["state"] for host in self.hub.json("host", "list")["items"]] == ["answering"] * 2, 60)

    def close(self):
        self.second.kill()
        super().close()

    def start_agents(self, count):
        def launch(folder, host):
            started = self.call("POST", "/api/agents", {"dir": str(folder), "host": host})
            (self.hub if host == FIRST else self.second).sockets.add(started["tmux_socket"])
            assert started["state"] == "idle", started
            return Standin(folder)

        with ThreadPoolExecutor(4) as pool:
            self.agents = list(pool.map(launch, self.folders(count), itertools.cycle(HOSTS)))

    def until_all_ready(self):
        def ready():
            return sum(agent["condition"] == "ready" for agent in self.hub.json("agent", "list")["items"])

        eventually(lambda: ready() == len(self.agents), within=120, every=1)

    def tmux_sockets(self):
        return super().tmux_sockets() | self.second.sockets

    def fill_history(self, count):
        """Each client writes to an inbox-only agent of its own, and acknowledges a batch at a time."""

        def client(number):
            name, numbers = f"inbox{number}", range(number, count, CLIENTS)
            self.hub.agent(name, inbox_only=True)
            for at in range(0, len(numbers), BATCH):
                with self.connect() as connection:
                    texts = (f"message {each}: {'some words ' * 20}" for each in numbers[at : at + BATCH])
                    ids = [self.post(connection, name, text)["id"] for text in texts]
                self.call("POST", f"/api/agents/{name}/inbox/ack", {"ids": ids})

        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(client, range(CLIENTS)))
        assert self.hub.metric('backline_messages_total{outcome="delivered"}') == count

    def parts(self):
        """Every lasting process but the agents, by name."""
        (nats,) = [process for process in self.processes() if process.name() == "nats-server"]
        return {
            "The hub": psutil.Process(self.process.pid),
            "nats-server": nats,
            "The second host's terminal": psutil.Process(self.second.processes["hub"].pid),
            "The first host's tmux": psutil.Process(self.hub.tmux_pid()),
            "The second host's tmux": psutil.Process(self.second.tmux_pid()),
        }

    def read_metrics(self):
        began = time.perf_counter()
        self.hub.api.get("/metrics").raise_for_status()
        return time.perf_counter() - began

    def start(self):
        seconds = super().start()
        self.hub.api.headers["Authorization"] = f"Bearer {self.token}"
        return seconds
