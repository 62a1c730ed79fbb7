"""Bots, projects and threads on a test hub."""

import json
import subprocess

from tests.support.hub import Agent
from tests.support.waiting import eventually


class Refused(Exception):
    pass


class Sleeper(Agent):
    """A bot or a thread, which may not have been started yet."""

    def __init__(self, hub, name):
        super().__init__(hub, hub.call("GET", f"/api/agents/{name}"))
        self.id, self._token = self.started["id"], None

    def events(self, kind):
        return super().events(kind) if (self.folder / "standin.log").exists() else []

    def tool(self, tool, /, **arguments):
        self._token = self._token or self.token()
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        headers = {"Authorization": f"Bearer {self._token}", "Accept": "application/json, text/event-stream"}
        result = self.hub.api.post("/mcp", json=body, headers=headers).json()["result"]
        if result.get("isError"):
            raise Refused(result["content"][0]["text"])
        return result["structuredContent"]

    def launch(self, prompt, tool="thread_launch", **arguments):
        return Sleeper(self.hub, self.tool(tool, prompt=prompt, **arguments)["name"])

    def texts(self):
        return [item["text"] for item in self.inbox()]

    def hears(self, count):
        eventually(lambda: len(self.inbox()) >= count, 60)
        return self.texts()

    def thread(self):
        return self.hub.call("GET", f"/api/threads/{self.id}")["thread"]

    def finishes(self):
        found = self.hub.call("GET", f"/api/threads/{self.id}/result?wait=60")
        assert not found["timed_out"], found
        return found

    def turn(self, text):
        return self.hub.call("GET", f"/api/messages/{self.tell(text)}/reply?wait=60")["reply"]

    def prompts(self):
        return [each["text"] for each in self.hub.call("GET", f"/api/agents/{self.name}/timeline?kind=prompt")["items"]]


def new_bot(hub, name, **fields):
    # So that the hub's tmux server is closed with it, though no call has named the socket.
    hub.sockets.add(str(hub.home_of("terminal") / "terminal" / "tmux.sock"))
    bot = Sleeper(hub, hub.call("POST", "/api/bots", name=name, **fields)["name"])
    (bot.folder / "standin.json").write_text(json.dumps({"transcript": True}))
    return bot


def git(folder, *words):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.run(["git", "-C", folder, *who, *words], check=True, capture_output=True, text=True).stdout


def new_project(hub, name):
    folder = hub.folder(name)
    git(folder, "init", "-q", "-b", "main")
    (folder / ".gitignore").write_text("standin.*\n")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    hub.api.post("/api/projects", json={"path": str(folder)}).raise_for_status()
    return folder
