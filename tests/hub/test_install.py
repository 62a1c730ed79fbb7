"""Backline as `uv tool install` leaves it, run far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.hub import Agent, Hub
from tests.support.waiting import eventually

CHECKOUT = Path(__file__).parents[2]
UV = shutil.which("uv") or CHECKOUT / ".tools" / "uv" / "bin" / "uv"


def run(*command, cwd, env):
    done = subprocess.run(command, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def uv(*words, cwd, **variables):
    """Offline: ./scripts/test fills uv's cache with the locked packages."""
    run(UV, *words, "--offline", "--python", sys.executable, cwd=cwd, env=os.environ | variables)


@pytest.fixture
def hub(tmp_path_factory):
    """Only its folders and environment: the installed command starts it."""
    hub = Hub(tmp_path_factory.mktemp("hub"))  # A short path, so that the sockets stay inside the home.
    yield hub
    hub.run("down")
    hub.close()


@pytest.fixture
def repository(tmp_path, hub):
    """The working tree as it would be committed now."""
    folder = tmp_path / "repository"
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=CHECKOUT, env=None)
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for words in (["init"], ["add", "."], ["commit", "-m", "Copy the checkout"]):
        run(*git, *words, cwd=folder, env=hub.environment)
    return folder


def wheel(repository):
    uv("build", cwd=repository)
    [built] = (repository / "dist").glob("*.whl")
    return built


def git_url(repository):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_runs_beside_packages_with_the_same_names(source, repository, hub, tmp_path):
    places = {"UV_TOOL_DIR": str(tmp_path / "my tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}
    uv("tool", "install", "--constraints", "requirements.lock", source(repository), cwd=repository, **places)
    shutil.rmtree(repository)
    project = hub.folder("app")
    for package in ("shared", "services"):
        (project / package).mkdir()
        (project / package / "__init__.py").write_text("raise RuntimeError('imported from the project')\n")

    def backline(*words):
        return json.loads(run(tmp_path / "bin" / "backline", *words, "--json", cwd=project, env=hub.environment))

    assert backline("up", "--detach") == {"url": hub.url}
    hub.sockets.add(str(hub.home / "terminal" / "tmux.sock"))  # Even if the agent starts only halfway.
    agent = Agent(hub, backline("agent", "start", "--runtime", "shell"))

    message = backline("tell", "app", "hello from outside")
    eventually(lambda: backline("trace", message["id"])["outcome"] == "shown")
    eventually(lambda: "hello from outside" in agent.screen())

    # An agent is given its own `backline`, which starts Python another way.
    agent.type("backline --version")
    agent.press("Enter")
    eventually(lambda: hub.run("--version").stdout.strip() in agent.screen())

    assert "gateway" in backline("down")["stopped"]
    assert "cannot be reached" in hub.refusal("status")


def test_a_running_hub_restarts_onto_a_new_version_but_not_onto_a_broken_one(repository, hub, tmp_path):
    places = {"UV_TOOL_DIR": str(tmp_path / "tools"), "UV_TOOL_BIN_DIR": str(tmp_path / "bin")}

    def install(file, text):
        (repository / file).write_text(text)
        options = ["--reinstall-package", "backline", "--constraints", "requirements.lock"]
        uv("tool", "install", *options, ".", cwd=repository, **places)

    def logged(words):
        return words in (hub.home / "logs" / "hub.log").read_text()

    install("services/router/templates/all.md", "The first version.")
    run(tmp_path / "bin" / "backline", "up", "--detach", cwd=tmp_path, env=hub.environment)
    hub.api.headers["Authorization"] = f"Bearer {hub.secret('gateway', 'BACKLINE_TOKEN')}"
    agent = hub.agent()
    hub.set("timing.monitor_interval_seconds", 0.2)
    agent.hold()
    waiting = agent.tell("across the upgrade")

    working = (repository / "services/notify/app.py").read_text()
    (repository / "services/router/templates/all.md").write_text("The second version.")
    trials = tmp_path / "trials"
    install("services/notify/app.py", f"with open({str(trials)!r}, 'a') as file: file.write('x')\nraise ImportError")
    eventually(lambda: logged("does not load"), within=120)
    sweeps = hub.metric("backline_sweeps_total")
    eventually(lambda: hub.metric("backline_sweeps_total") > sweeps + 20, within=120)
    assert len(trials.read_text()) <= 2  # The installer may still have been tidying up at the first.
    assert hub.json("brief", "show")["text"] == "The first version."

    install("services/notify/app.py", working)
    eventually(lambda: "second" in hub.run("brief", "show", check=False).stdout, within=120)
    agent.release()
    eventually(lambda: agent.bodies() == ["%%hold", "across the upgrade"], within=60)
    hub.until(waiting, outcome="delivered")
