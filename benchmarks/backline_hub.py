"""Backline from this checkout, with its default settings."""

from benchmarks.subject import Subject
from tests.support.hub import BACKLINE, Hub


class Backline(Subject):
    name = "Backline"
    program = BACKLINE

    def __init__(self, root):
        super().__init__(root)
        self.hub = Hub(root)
        self.port, self.environment = self.hub.port, self.hub.environment

    def spawn(self):
        self.hub.start_part("hub")
        return self.hub.processes["hub"]

    def read_token(self):
        return self.hub.secret("gateway", "BACKLINE_TOKEN")

    def launch(self, folder):
        self.hub.sockets.add(self.call("POST", "/api/agents", {"dir": str(folder)})["tmux_socket"])

    def tmux_sockets(self):
        return super().tmux_sockets() | self.hub.sockets

    def message(self, name, text):
        return {"to": name, "text": text}

    def inspect(self, name):
        return self.call("GET", f"/api/agents/{name}")

    def count_waiting(self):
        return sum(agent["waiting"] for agent in self.call("GET", "/api/agents")["items"])

    def watch_for_deaths(self, names):
        """Every death is reported by default."""

    def alerts(self):
        return [alert["text"] for alert in self.call("GET", "/api/alerts")["items"]]
