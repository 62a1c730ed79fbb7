"""A running stand-in agent, seen through its own log and not through a hub."""

import json
import os
import signal
import time

from tests.support.waiting import eventually


class NotSubmitted(Exception):
    pass


class Standin:
    def __init__(self, folder):
        self.folder, self.name = folder, folder.name
        self.pid = self.events("start")[-1]["pid"]
        self.releases = 0

    def events(self, kind):
        lines = (self.folder / "standin.log").read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def submitted_at(self, text):
        """When the prompt that ends with this text was submitted, if it has been."""
        times = [event["at"] for event in self.events("submit") if event["text"].rstrip().endswith(text)]
        assert len(times) <= 1, f"{text!r} was submitted {len(times)} times"
        return times[0] if times else None

    def until_submitted(self, text, within=30):
        deadline = time.monotonic() + within
        while not (at := self.submitted_at(text)):
            if time.monotonic() > deadline:
                raise NotSubmitted(f"{text!r} did not reach {self.folder} in {within} s")
            time.sleep(0.02)
        return at

    def hook_seconds(self, name):
        return [event["seconds"] for event in self.events("hook") if event["name"] == name]

    def until_turns_end(self):
        eventually(lambda: len(self.hook_seconds("Stop")) == len(self.events("submit")))

    def release(self):
        """End the held turn, and return when it ended."""
        ended = len(self.events("turn_end"))
        self.releases += 1
        (self.folder / "standin.json").write_text(json.dumps({"release": self.releases}))
        os.kill(self.pid, signal.SIGUSR1)
        return eventually(lambda: self.events("turn_end")[ended:])[0]["at"]

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
