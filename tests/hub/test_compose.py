"""What can be checked of Compose without a container engine."""

import json
import os
import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import yaml

from backline.compose.volumes import StartupSecrets
from shared import secrets
from shared.config import SERVICES, Config
from shared.credentials import Credential
from shared.errors import Conflict
from tests.support.hub import free_port
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
CONTAINERS = yaml.safe_load((ROOT / "deploy" / "docker-compose.yml").read_text())["services"]
LASTING = {name: container for name, container in CONTAINERS.items() if not name.startswith("setup")}


def test_every_service_has_a_container_that_is_checked_restarted_and_stored():
    assert set(LASTING) == {*SERVICES, "nats", "postgres"}
    for name, container in LASTING.items():
        assert container["healthcheck"]["test"] and container["restart"] == "unless-stopped"
        assert container["volumes"][0].startswith(f"{name}:")
        assert all(re.match(r"127.0.0.1:|\$\{\w+:-127.0.0.1}:", port) for port in container.get("ports", []))


def test_containers_share_only_read_only_secrets():
    mounts = [mount for container in LASTING.values() for mount in container["volumes"]]
    sources = [mount.partition(":")[0] for mount in mounts]
    shared = {mount for mount, source in zip(mounts, sources, strict=True) if sources.count(source) > 1}
    assert shared == {"bus-secrets:/run/backline/bus:ro", "database-secrets:/run/backline/database:ro"}
    within_agents_reach = [mount for mount in CONTAINERS["terminal"]["volumes"] if "secrets" in mount]
    assert within_agents_reach == ["host-secrets:/run/backline/host:ro"]


@pytest.fixture
def startup(tmp_path):
    for volume in ("bus", "database", "host"):
        (tmp_path / volume).mkdir()
    return StartupSecrets(tmp_path)


def handed_to(startup, service, home):
    config = Config()
    config.home = home / service
    startup.hand_over(config, service)
    return {path.name: path.read_text() for path in (config.home / "secrets").iterdir()}


def test_a_hub_in_sqlite_refuses_the_postgres_profile(startup, tmp_path):
    startup.set_up()
    first = handed_to(startup, "router", tmp_path)
    with pytest.raises(Conflict, match="stored in SQLite"):
        startup.choose_postgres()
    startup.set_up()
    assert handed_to(startup, "router", tmp_path) == first and set(first) == {secrets.NATS_TOKEN}


def test_a_hub_in_postgres_stays_there_without_the_profile(startup, tmp_path):
    startup.choose_postgres()
    startup.set_up()
    first = handed_to(startup, "router", tmp_path)
    startup.set_up()
    assert handed_to(startup, "notify", tmp_path) == first
    assert first["BACKLINE_DATABASE_URL"].startswith("postgresql://backline:bl_")
    assert set(handed_to(startup, "terminal", tmp_path)) == {secrets.HOST_CREDENTIAL}


def test_the_terminal_container_outlives_a_crash_of_its_service(new_hub, startup, tmp_path):
    startup.set_up()
    port, credential = free_port(), tmp_path / "host" / "credential"
    nearby = replace(Credential.decode(credential.read_text()), urls=[f"tls://127.0.0.1:{port}"])
    credential.write_text(nearby.encode())
    hub, token = new_hub, (tmp_path / "bus" / "token").read_text()
    hub.environment |= {"BACKLINE_NATS_BIND": "0.0.0.0", "BACKLINE_NATS_PORT": str(port)}
    hub.start_part("hub", BACKLINE_NATS_TOKEN=token)
    hub.start()
    script = (
        "import pathlib, sys; from backline.compose.entrypoint import *;"
        "run(Config(), volumes.StartupSecrets(pathlib.Path(sys.argv[1])), 'terminal')"
    )
    variables = {"BACKLINE_HOME": str(hub.root / "container")}
    hub.processes["terminal"] = entrypoint = subprocess.Popen(
        [sys.executable, "-c", script, tmp_path], env=hub.environment | variables
    )
    eventually(lambda: "compose" in hub.run("host", "list").stdout, within=60)
    agent = hub.agent_by_command("app", "--host", "compose")
    agent.deliver("before")
    (service,) = psutil.Process(entrypoint.pid).children()
    os.kill(service.pid, signal.SIGKILL)
    agent.deliver("after")
    assert agent.bodies() == ["before", "after"]

    (service,) = psutil.Process(entrypoint.pid).children()
    hub.kill("terminal", how=signal.SIGTERM)
    eventually(lambda: not service.is_running())


def test_a_connected_home_reaches_the_other_hub_and_starts_no_empty_one(hub):
    hub.agent(inbox_only=True)
    home = hub.root / "workstation"
    link = {"project": "backline", "terminal": "container", "projects": str(hub.root / "projects")}
    files = {
        "secrets/BACKLINE_TOKEN": "its own",
        "compose/compose.json": json.dumps(link),
        "compose/secrets/BACKLINE_TOKEN": hub.secret("gateway", secrets.OWNER_TOKEN),
        "compose/run/gateway.url": hub.url,
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    there = {"environment": {"BACKLINE_HOME": str(home), "BACKLINE_PORT": ""}}

    assert [agent["name"] for agent in hub.json("status", **there)["agents"]] == ["app"]
    assert "docker compose up" in hub.refusal("up", **there)
    assert "docker compose up" in hub.refusal("service", "install", **there)
    hub.run("compose", "disconnect", **there)
    assert hub.json("token", **there)["token"] == "its own"


def test_connecting_without_docker_says_so(new_hub):
    assert "install Docker" in new_hub.refusal("compose", "connect", environment={"PATH": str(new_hub.root / "bin")})


def test_the_gateway_answers_to_the_name_that_agents_call_it_by(new_hub):
    new_hub.environment["BACKLINE_URL"] = "http://gateway:7130"
    api = new_hub.start().api
    assert api.get("/api/agents", headers={"Host": "gateway:7130"}).status_code == 200
    assert api.get("/api/agents", headers={"Host": "other:7130"}).status_code == 403
