"""agent-backbone, as a black box: only its command and its documented HTTP API are used."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.subject import Subject
from tests.support.hub import SUPPORT, free_port, write_script

REQUIREMENT = "agent-backbone==0.3.0"
TOOLS = Path(__file__).parents[1] / ".tools"
VIRTUALENV = TOOLS / "peer"
ALERT_READER = "owner"


def install():
    uv = shutil.which("uv") or TOOLS / "uv" / "bin" / "uv"
    if not VIRTUALENV.exists():
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, VIRTUALENV], check=True)
    subprocess.run(
        [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", VIRTUALENV, REQUIREMENT], check=True
    )


class Peer(Subject):
    name = "the peer"
    program = str(VIRTUALENV / "bin" / "backbone")

    def __init__(self, root):
        super().__init__(root)
        self.port = free_port()
        for folder in ("bin", "user", "tmux"):
            (root / folder).mkdir()
        write_script(root / "bin" / "claude", [sys.executable, "-IS", str(SUPPORT / "standin_agent.py")])
        self.environment = {
            "PATH": f"{root / 'bin'}:/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin",
            "HOME": str(root / "user"),
            "TMUX_TMPDIR": str(root / "tmux"),
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "BACKBONE_DATA_DIR": str(root / "home"),
            "BACKBONE_PORT": str(self.port),
        }
        self.run("init")

    def spawn(self):
        with (self.root / "hub.log").open("a") as log:
            return subprocess.Popen(
                [self.program, "up"],
                env=self.environment, cwd=self.root, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip

    def expect_webhooks(self):
        """Its GitHub address cannot be set, so anything bound there is sent to its own port, which refuses it."""
        super().expect_webhooks()
        self.environment["HTTPS_PROXY"] = f"http://127.0.0.1:{self.port}"
        self.run("config", "set", "github.backfill_on_start", "false")

    def read_token(self):
        return re.search(r"^BACKBONE_API_KEY=(\S+)", (self.root / "home" / ".env").read_text(), re.MULTILINE)[1]

    def set(self, key, value):
        self.call("PUT", f"/api/config/{key}", {"value": value})

    def launch(self, folder):
        started = self.call("POST", "/api/agents/start", {"dir": str(folder)})
        assert started["ready"] == "ready", started

    def message(self, name, text):
        return {"target_session": name, "from_entity": "benchmark", "message": text}

    def inspect(self, name):
        agent = self.call("GET", f"/api/agents/{name}/inspect")
        return agent | {"condition": agent["delivery"]}

    def count_waiting(self):
        return self.call("GET", "/api/diagnostics")["queue"]["pending"]

    def watch_for_deaths(self, names):
        """It reports `always_on` agents, to Telegram or to another agent; here, to one that is only an inbox."""
        folder = self.root / "projects" / ALERT_READER
        folder.mkdir()
        self.call("POST", "/api/agents/start", {"dir": str(folder), "inbox_only": True})
        self.set("escalation.target", ALERT_READER)
        for name in names:
            self.call("PATCH", f"/api/agents/{name}", {"always_on": True})

    def alerts(self):
        notices = self.call("POST", "/api/messages/inbox", {"session": ALERT_READER})["messages"]
        if notices:  # A read returns ten at most, the unacknowledged first.
            tokens = [notice["ack_token"] for notice in notices]
            self.call("POST", "/api/messages/inbox", {"session": ALERT_READER, "acknowledge": tokens})
        return [notice["message"] for notice in notices]


class TunedPeer(Peer):
    name = "the tuned peer"

    def start(self):
        seconds = super().start()
        self.set("timing.grace_period_seconds", 0)
        self.set("timing.monitor_interval_seconds", 1)
        return seconds
