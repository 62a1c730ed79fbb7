"""For each real CLI: the time from sending a message until it calls the stand-in model, beside a bare paste."""

import argparse
import json
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from backline.trial.model import StandinModel
from benchmarks.backline_hub import Backline
from services.terminal.runtimes import runtimes
from services.terminal.screen import Screen
from tests.support import real_clis
from tests.support.waiting import eventually

WARM_UP = 2  # A CLI does much of its loading on its first prompts.
REST_SECONDS = 0.6  # It goes on working after its answer, on the cores that the next sample needs.
TARGET = 2
# Aider indexes the files in its chat at each prompt's first key, and its brief is such a file.
WITH_A_FILE = "aider, with a file in both chats"
CASES = [*real_clis.PROGRAMS, WITH_A_FILE]


class Bare:
    """The CLI alone in tmux: no hub, hooks, brief or tools, and no check before Enter."""

    def __init__(self, hub, runtime, folder):
        self._hub, self._runtime = hub, runtimes()[runtime]
        self._tmux("new-session", "-d", "-x", "200", "-y", "50", "-c", folder, f"exec {hub.root / 'bin' / runtime}")

    def _tmux(self, *words):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._hub.root / "tmux" / "bare", *words]
        return subprocess.run(command, env=self._hub.environment, capture_output=True, text=True, check=True).stdout

    def is_ready(self):
        facts = "#{cursor_x} #{cursor_y} #{cursor_flag} #{pane_title}"
        cursor, *rows = self._tmux("display-message", "-p", facts, ";", "capture-pane", "-p", "-e").splitlines()
        x, y, visible, title = cursor.split(" ", 3)
        reading = self._runtime.read(Screen(tuple(rows), int(x), int(y), visible == "1", title))
        return reading.kind == "prompt" and reading.box.empty

    def send(self, text):
        self._tmux("set-buffer", text)
        began = time.time()
        if self._runtime.before_enter:  # Sooner, it would not submit.
            self._tmux("paste-buffer", "-p", "-d")
            time.sleep(2 * self._runtime.before_enter)
            self._tmux("send-keys", "Enter")
            time.sleep(REST_SECONDS)
            if not self.is_ready():  # It loses some all the same, and then needs another.
                self._tmux("send-keys", "Enter")
        else:
            self._tmux("paste-buffer", "-p", "-d", ";", "send-keys", "Enter")
        return began


class ThroughBackline:
    def __init__(self, hub, runtime, folder):
        self._hub, self._name = hub, folder.name
        hub.hub.sockets.add(hub.call("POST", "/api/agents", {"dir": str(folder), "runtime": runtime})["tmux_socket"])

    def is_ready(self):
        return self._hub.inspect(self._name)["condition"] == "ready"

    def send(self, text):
        return self._hub.send(self._name, text)


def measure(case, rounds):
    """The two take turns, so that a change in the machine's load falls on both."""
    runtime = case.partition(",")[0]
    with (
        tempfile.TemporaryDirectory(prefix="bench", ignore_cleanup_errors=True) as root,
        StandinModel() as model,
        closing(Backline(Path(root).resolve())) as hub,
    ):
        folders = hub.folders(2)
        hub.environment |= real_clis.install(hub.root / "bin", hub.root / "user", model.url, folders, [runtime])
        if case == WITH_A_FILE:
            (notes := hub.root / "CONVENTIONS.md").write_text("Keep functions short.\n")
            hub.environment["AIDER_READ"] = str(notes)
        hub.start()
        ways = {"backline": ThroughBackline(hub, runtime, folders[0]), "bare": Bare(hub, runtime, folders[1])}
        samples = {name: [] for name in ways}
        for number in range(WARM_UP + rounds):
            for name, way in ways.items():
                for each in ways.values():
                    eventually(each.is_ready, within=120, every=0.1)
                time.sleep(REST_SECONDS if number else 2)
                samples[name].append(_delay(model, way, f"{name} message {number:03}"))
    return {name: median(seconds[WARM_UP:]) for name, seconds in samples.items()}


def _delay(model, way, text):
    began = way.send(text)
    return eventually(lambda: [turn.at for turn in model.turns if text in turn.prompt], within=120)[0] - began


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.runtimes", description=__doc__)
    parser.add_argument("--only", action="append", choices=CASES)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--json", action="store_true", help="print JSON, in seconds")
    options = parser.parse_args()
    figures = {case: measure(case, options.rounds) for case in options.only or CASES}
    if options.json:
        print(json.dumps(figures, indent=2))
        return
    print(f"| Runtime | Backline | A bare paste | Ratio | Within {TARGET}× |\n|---|---|---|---|---|")
    for case, found in figures.items():
        runtime, *how = case.partition(",")
        ours, bare = found["backline"] * 1000, found["bare"] * 1000
        met = "yes" if ours <= TARGET * bare else "no"
        print(f"| `{runtime}`{''.join(how)} | {ours:.0f} ms | {bare:.0f} ms | {ours / bare:.1f}× | {met} |")


if __name__ == "__main__":
    main()
