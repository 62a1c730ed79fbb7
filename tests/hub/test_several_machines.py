import os
import signal

import pytest

from shared import secrets
from tests.conftest import scratch_hub
from tests.support.hub import free_port
from tests.support.waiting import eventually


def away(hub):
    return {host["name"]: host["state"] == "away" for host in hub.json("host", "list")["items"]}


@pytest.fixture
def two_hosts(database):
    with scratch_hub(apart=True, database=database) as hub:
        hub.environment["BACKLINE_NAME"] = "desk"
        hub.start().join("laptop")
        yield hub


def test_an_agent_starts_on_the_callers_host_or_the_one_named(two_hosts):
    hub = two_hosts
    app, web = hub.agent_by_command("app"), hub.agent_by_command("web", "--host", "Laptop")
    assert (app.started["host"], web.started["host"]) == ("desk", "laptop")
    assert app.socket != web.socket
    web.deliver("hello")
    assert "desk, laptop" in hub.refusal("agent", "start", "--host", "server", cwd=hub.folder("new"))
    assert "agent set web --host" in hub.refusal("agent", "start", "web", "--host", "desk")

    assert "agent stop web" in hub.refusal("agent", "set", "web", "--host", "desk")
    hub.run("agent", "stop", "web")
    waiting = web.tell("moved")
    hub.run("agent", "set", "web", "--host", "desk")
    assert hub.json("agent", "start", "web")["tmux_socket"] == app.socket
    hub.until(waiting, outcome="delivered")


def test_a_host_that_drops_off_is_away_and_its_messages_wait(two_hosts):
    hub = two_hosts
    app, web = hub.agent_by_command("app"), hub.agent_by_command("web", "--host", "laptop")
    os.kill(hub.processes["laptop"].pid, signal.SIGSTOP)
    try:
        sent = [web.tell(text) for text in ("one", "two")]
        app.deliver("not delayed")
        assert away(hub) == {"desk": False, "laptop": True}
        assert "away" in hub.run("status").stdout.splitlines()[2]
        assert "host laptop" in hub.run("doctor", check=False).stdout
        assert hub.alerts() == []
        assert web.send("three")["condition"] == "unknown"
    finally:
        os.kill(hub.processes["laptop"].pid, signal.SIGCONT)
    web.until(waiting=0)
    assert [hub.message(each)["outcome"] for each in sent] == ["delivered"] * 2
    assert web.bodies() == ["one", "two", "three"]


def test_two_gateways_share_their_tokens(hub_on_postgres):
    hub, port = hub_on_postgres, free_port()
    owner = hub.run("token").stdout.strip()
    hub.start_part("gateway", name="second", BACKLINE_PORT=str(port), BACKLINE_TOKEN=owner)
    through_second = {"BACKLINE_PORT": str(port)}
    eventually(lambda: hub.run("status", environment=through_second, check=False).returncode == 0)
    app = hub.agent()
    as_app = through_second | {"BACKLINE_TOKEN": app.events("start")[0]["environment"]["BACKLINE_TOKEN"]}
    hub.run("backup", environment=through_second)
    hub.kill("gateway")
    hub.run("tell", "app", "through the second", environment=as_app)
    eventually(lambda: app.bodies() == ["through the second"])
    hub.run("agent", "stop", "app", environment=through_second)
    assert "token" in hub.refusal("status", environment=as_app)


def test_a_cluster_goes_on_without_any_one_node(new_hub):
    hub, ports, routes = new_hub, [free_port() for _ in range(3)], [free_port() for _ in range(3)]
    hub.environment |= {"BACKLINE_NATS_TOKEN": secrets.new_token(), "BACKLINE_NATS_REPLICAS": "3"}

    def start_node(number):
        name, cluster = f"node-{number}", ",".join(f"127.0.0.1:{route}" for route in routes)
        own = {"BACKLINE_NATS_PORT": str(ports[number]), "BACKLINE_NATS_CLUSTER_PORT": str(routes[number])}
        own |= {"BACKLINE_HOME": str(hub.root / name), "BACKLINE_NAME": name}
        hub.start_part("nats", name=name, BACKLINE_NATS_CLUSTER=cluster, **own)

    def stored(text):
        return hub.api.post("/api/messages", json={"to": "app", "text": text, "key": text}).status_code == 200

    for number in range(3):
        start_node(number)
    hub.environment["BACKLINE_NATS_URL"] = ",".join(f"tls://127.0.0.1:{port}" for port in ports)
    addresses = [f"--address=127.0.0.1:{port}" for port in ports]
    hub.start().join("laptop", hub.json("host", "add", "laptop", *addresses)["invite"])
    app, texts = hub.agent_by_command("app", "--host", "laptop"), []
    for number in range(3):
        hub.kill(f"node-{number}")
        texts.append(f"without node {number}")
        eventually(lambda: stored(texts[-1]), within=90)
        start_node(number)
    eventually(lambda: app.bodies() == texts, within=90)
