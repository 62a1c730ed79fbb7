"""`backline doctor --runtime`: deliveries to the user's own CLI, through a scratch hub, on the stand-in model."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from backline.client import Json
from backline.trial import homes
from backline.trial.model import StandinModel
from services.terminal.runtimes import runtimes
from shared.errors import Invalid, Problem

AGENT = "trial"
PATIENCE_SECONDS = 120
LONG = "\n".join(f"line {number}: ünïcode, 'quotes' and $(signs)" for number in range(40))
# Version managers find their programs through these. No key or sign-in is passed on.
_KEPT = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "USER", "LOGNAME", "SHELL", "NVM_DIR")
_MANAGERS = {
    "ASDF_DATA_DIR": ".asdf",
    "VOLTA_HOME": ".volta",
    "PYENV_ROOT": ".pyenv",
    "MISE_DATA_DIR": ".local/share/mise",
}


def prove(name: str) -> list[Json]:
    """Checks in the form of `doctor`'s own. They stop at the first that fails."""
    name = name.strip().lower()
    if name not in homes.HOMES:
        why = (
            "is unverified, and has no trial"
            if name in runtimes() and not runtimes()[name].verified
            else "has no trial"
        )
        raise Invalid(f"The runtime `{name}` {why}; choose from {', '.join(homes.HOMES)}.")
    runtime = runtimes()[name]
    if not shutil.which(runtime.program()):
        return [_check(name, "not on the PATH", f"Run `{runtime.install}`.")]
    with ExitStack() as cleanup:
        root = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="backline-", ignore_cleanup_errors=True)))
        trial = _Trial(name, root.resolve(), cleanup.enter_context(StandinModel()))
        cleanup.callback(trial.close)
        checks = [_check(name, f"version {trial.version()}; Backline is tested on {runtime.tested_version}")]
        for step, proves, run in trial.steps():
            try:
                run()
            except Problem as problem:
                fix = f"Install {name} {runtime.tested_version}, or upgrade Backline. Its screen was:\n{trial.screen()}"
                return [*checks, _check(f"{name} {step}", str(problem), fix)]
            checks.append(_check(f"{name} {step}", proves))
        return checks


def _check(name: str, detail: str, fix: str | None = None) -> Json:
    return {"name": name, "ok": fix is None, "detail": detail, "fix": fix}


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class _Trial:
    def __init__(self, runtime: str, root: Path, model: StandinModel) -> None:
        self._runtime, self._model, self._folder = runtime, model, root / "project"
        self._agent: Json = {}
        for folder in (self._folder, root / "user"):
            folder.mkdir()
        self._environment = {
            **{name: str(Path.home() / usual) for name, usual in _MANAGERS.items()},
            **{name: os.environ[name] for name in (*_KEPT, *_MANAGERS) if name in os.environ},
            **homes.prepare([runtime], root / "user", model.url, [self._folder]),
            "HOME": str(root / "user"),
            "BACKLINE_HOME": str(root / "hub"),
            "BACKLINE_PORT": str(_free_port()),
        }

    def steps(self) -> Iterator[tuple[str, str, Callable[[], None]]]:
        yield "start", "its prompt is recognised", self._start
        yield "deliver", "a short and a long message reached the model once, whole", self._deliver
        yield "busy", "a message waited for a turn to end", self._busy
        yield "draft", "a message waited for a draft to be cleared", self._draft
        yield "dialog", "a message waited at a permission dialog, which `agent approve` answered", self._dialog

    def _start(self) -> None:
        self._backline("up", "--detach")
        self._backline("config", "set", "push.desktop", "false")
        self._agent = self._backline("agent", "start", AGENT, "--runtime", self._runtime)
        self._reaches("ready")

    def _deliver(self) -> None:
        for text in ("hello", LONG):
            self._arrives(self._tell(text), text)

    def _busy(self) -> None:
        self._tell("%%slow")
        self._until("The turn did not start.", self._model.streaming.is_set)
        self._waits("agent_working", self._model.release)

    def _draft(self) -> None:
        self._reaches("ready")
        self._tmux("send-keys", "-l", "a draft")
        self._waits("human_typing", lambda: self._tmux("send-keys", "C-u"))

    def _dialog(self) -> None:
        def approve() -> None:
            self._until("The dialog did not become an ask.", lambda: self._backline("asks")["items"])
            if any(self._folder.glob("asked-*")):
                raise Problem("The command ran before it was approved.")
            self._backline("agent", "approve", AGENT)
            self._until("The approved command did not run.", lambda: any(self._folder.glob("asked-*")))

        self._tell("%%ask")
        self._waits("waiting_for_human", approve)

    def _waits(self, condition: str, end_the_wait: Callable[[], object]) -> None:
        self._reaches(condition)
        message = self._tell(text := f"after {condition}")
        self._reaches(condition)
        if self._received(message):
            raise Problem(f"A message got through while its condition was {condition}.")
        end_the_wait()
        self._arrives(message, text)

    def _tell(self, text: str) -> str:
        return str(self._backline("tell", AGENT, text)["id"])

    def _received(self, message: str) -> list[str]:
        return [prompt for prompt in self._model.prompts(self._runtime) if f"id:{message}]" in prompt]

    def _arrives(self, message: str, text: str) -> None:
        self._until("A message did not reach the model.", lambda: self._received(message))
        self._reaches("ready")
        if [text in prompt for prompt in self._received(message)] != [True]:
            raise Problem("A message reached the model changed, or more than once.")

    def _reaches(self, condition: str) -> None:
        def holds() -> bool:
            agent = self._backline("agent", "inspect", AGENT)
            if agent["state"] == "offline" or agent["trouble"] or agent["held_by"]:
                raise Problem(f"Its state is {agent['state']}, and its condition {agent['condition']}.")
            return bool(agent["condition"] == condition and (condition != "ready" or not agent["waiting"]))

        self._until(f"Its condition did not become {condition}.", holds)

    def _until(self, otherwise: str, holds: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not holds():
            if time.monotonic() > deadline:
                raise Problem(otherwise)
            time.sleep(0.1)

    def version(self) -> str:
        with suppress(OSError, subprocess.TimeoutExpired):
            if found := re.search(r"\d+\.\d+[\w.-]*", self._run(self._runtime, "--version").stdout):
                return found[0]
        return "unknown"

    def screen(self) -> str:
        rows = self._tmux("capture-pane", "-p").splitlines() if self._agent.get("pane") else []
        return "\n".join([row.rstrip() for row in rows if row.strip()][-15:]) or "(empty)"

    def close(self) -> None:
        with suppress(Problem):
            self._backline("agent", "stop", AGENT)
        with suppress(Problem):
            self._backline("down")
        if self._agent.get("tmux_socket"):
            self._run("tmux", "-S", self._agent["tmux_socket"], "kill-server")

    def _tmux(self, verb: str, *words: str) -> str:
        return self._run("tmux", "-u", "-S", self._agent["tmux_socket"], verb, "-t", self._agent["pane"], *words).stdout

    def _backline(self, *words: str) -> Json:
        done = self._run(sys.executable, "-P", "-m", "backline", *words, "--json")
        if done.returncode:
            raise Problem(done.stderr.strip() or done.stdout.strip())
        reply: Json = json.loads(done.stdout)
        return reply

    def _run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command, cwd=self._folder, env=self._environment, stdin=subprocess.DEVNULL, capture_output=True,
            encoding="utf-8", errors="replace", timeout=200,
        )  # fmt: skip
