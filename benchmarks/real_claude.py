"""The time from sending a prompt until the real Claude Code calls the stand-in model."""

import subprocess
import time
from contextlib import contextmanager
from statistics import median

from tests.support import real_clis
from tests.support.standin_model import StandinModel
from tests.support.waiting import eventually

AGENTS = 3  # They take turns, so that the peer's 5 s pause after a turn is waited out less often.
ROUNDS = 4  # The first is not counted: Claude Code does much of its loading on its first prompt.


def claude(hub):
    greeted = set()

    def send(name, text):
        # The peer takes the hint in a new session's input box for a draft, and only priority gets past that.
        if name not in greeted:
            greeted.add(name)
            return hub.send(name, text, priority=True)
        hub.until_ready(name)
        return hub.send(name, text)

    with _installed(hub) as (model, folders):
        hub.start()
        hub.launch_all(folders)
        return {"claude": _median_delay(model, folders, send)}


def bare_paste(hub):
    """The floor: no hub, no hooks and no checks. The hub lends its scratch folder and is never started."""

    def tmux(*words):
        command = ["tmux", "-u", "-S", hub.root / "tmux" / "bare", *words]
        return subprocess.run(command, env=hub.environment, capture_output=True, text=True, check=True).stdout

    def send(name, text):
        eventually(lambda: "❯" in tmux("capture-pane", "-p", "-t", name), within=60, every=0.1)
        tmux("set-buffer", text)
        began = time.time()
        tmux("paste-buffer", "-p", "-d", "-t", name, ";", "send-keys", "-t", name, "Enter")
        return began

    with _installed(hub) as (model, folders):
        for folder in folders:
            tmux("new-session", "-d", "-s", folder.name, "-c", folder, "exec " + str(hub.root / "bin" / "claude"))
        return {"claude": _median_delay(model, folders, send)}


@contextmanager
def _installed(hub):
    folders = hub.folders(AGENTS)
    with StandinModel() as model:
        hub.environment |= real_clis.install(hub.root / "bin", hub.root / "user", model.url, folders)
        hub.environment["CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION"] = "false"  # They too can pass for a draft.
        try:
            yield model, folders
        finally:
            model.shutdown()


def _median_delay(model, folders, send):
    def called_at(text):
        return eventually(lambda: [turn.at for turn in model.turns if text in turn.prompt])[0]

    samples = []
    for number, folder in enumerate(folders * ROUNDS):
        began = send(folder.name, text := f"message {number:02}")
        samples.append(called_at(text) - began)
        time.sleep(0.4)  # Claude Code goes on working after its answer, on the cores that the next sample needs.
    return median(samples[AGENTS:])
