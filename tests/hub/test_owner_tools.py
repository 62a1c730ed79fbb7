import shutil
import socket
from importlib.metadata import version

import psutil
import pytest

from backline.hub import programs
from shared.contracts import OPERATIONS
from shared.errors import Invalid
from tests.conftest import scratch_hub
from tests.support.hub import Agent
from tests.support.waiting import eventually


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def test_down_leaves_agents_running_and_no_server(new_hub):
    hub = new_hub
    assert "backline up" in hub.refusal("status")
    try:
        assert hub.json("up", "--detach") == {"url": hub.url}
        assert "already running" in hub.refusal("up")
        app = Agent(hub, hub.json("agent", "start", cwd=hub.folder("app"), environment={"BACKLINE_PORT": ""}))
        process = psutil.Process(int((hub.home / "run" / "gateway.lock").read_text()))
        ours = [process, *process.children(recursive=True)]
    finally:
        hub.run("down")
    eventually(lambda: all(map(has_ended, ours)))
    assert hub.run("down").stdout == "The hub was not running.\n"
    assert "backline up" in hub.run("doctor", check=False).stdout

    hub.start()
    app.deliver("the same process")
    assert len(app.events("start")) == 1
    server = psutil.Process(int(app.tmux("display-message", "-p", "#{pid}")))
    hub.run("agent", "stop", "app")
    hub.run("down")
    hub.processes.pop("hub").wait()  # Until it is reaped, its id is in use.
    eventually(lambda: has_ended(server))


def test_a_killed_hub_leaves_no_server(hub):
    children = psutil.Process(hub.processes["hub"].pid).children(recursive=True)
    hub.kill()
    assert children
    eventually(lambda: all(map(has_ended, children)))


def test_hubs_run_side_by_side_and_a_long_home_works(hub):
    with scratch_hub() as other:
        other.root = other.root / ("a long name " * 9).strip()
        other.root.mkdir()
        other.home = other.home_of("hub")
        other.environment["BACKLINE_HOME"] = str(other.home)
        ours, theirs = hub.agent(), other.start().agent()
        theirs.deliver("theirs")
        ours.deliver("ours")
        assert (ours.bodies(), theirs.bodies()) == (["ours"], ["theirs"])
    shutil.rmtree(theirs.socket.removesuffix("/tmux.sock"))


def test_up_names_each_fix(new_hub):
    with socket.create_server(("127.0.0.1", new_hub.port)):
        assert "set BACKLINE_PORT" in new_hub.refusal("up")
    assert "install tmux" in new_hub.refusal("up", environment={"PATH": "/nowhere"})
    assert "gateway, router" in new_hub.refusal("up", "--only", "rooter")
    assert "--only nats" in new_hub.refusal("up", "--only", "router")
    assert "BACKLINE_PORT" in new_hub.refusal("up", environment={"BACKLINE_PORT": "http"})


def test_a_missing_nats_server_names_its_package(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(programs, "SYSTEM_PATH", str(tmp_path))
    with pytest.raises(Invalid, match="install nats-server"):
        programs.find("nats-server")


def test_settings_are_typed_live_and_kept(any_hub):
    hub = any_hub
    assert "The runtime of a new agent" in hub.run("config", "list").stdout
    assert "timing.grace_period_seconds" in hub.refusal("config", "get", "timing.grace")
    assert "'private' or 'default'" in hub.refusal("config", "set", "tmux.server", "mine")
    assert "claude, codex, deepcode" in hub.refusal("config", "set", "agents.default_runtime", "clod")
    assert "greater than or equal to 0" in hub.refusal("config", "set", "timing.grace_period_seconds", "-1")

    app = hub.agent()
    hub.run("config", "set", "Timing.Grace_Period_Seconds", " 600 ")
    waiting = app.tell("patient")
    hub.until(waiting, condition="settling")
    hub.kill()
    hub.start()
    assert hub.run("config", "get", "timing.grace_period_seconds").stdout == "600\n"
    app.deliver("urgent", priority=True)
    assert app.bodies() == ["urgent"]
    hub.run("config", "reset", "timing.grace_period_seconds")
    hub.until(waiting, outcome="delivered")


def test_openapi_describes_every_route(hub):
    description = hub.call("GET", "/openapi.json")
    for method, path in (operation.route.split() for operation in OPERATIONS if operation.route):
        assert description["paths"][path][method.lower()]["summary"]
    body = description["paths"]["/api/messages"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert set(body["required"]) == {"to", "text"}
    for reference in str(description).split("#/components/schemas/")[1:]:
        assert reference.split("'")[0] in description["components"]["schemas"]
    assert hub.api.get("/api/nothing").headers["content-type"] == "application/problem+json"


def test_version_and_completion(hub):
    hub.agent("billing", inbox_only=True)
    assert hub.run("--version").stdout == f"backline {version('backline')}\n"
    typing = {"_BACKLINE_COMPLETE": "bash_complete", "COMP_WORDS": "backline tell bi", "COMP_CWORD": "2"}
    assert hub.run(environment=typing).stdout.split() == ["plain,billing"]
    assert "_BACKLINE_COMPLETE" in hub.run("completion", "zsh").stdout


def test_the_command_loads_no_heavy_library(hub):
    hub.agent(inbox_only=True)
    imports = hub.run("tell", "app", "hello", environment={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.split()[-1] for line in imports.splitlines()}
    assert "click" in loaded
    assert not {"pydantic", "fastapi", "sqlalchemy", "httpx", "asyncio"} & loaded
