"""A machine that joins by an invite: what it can do, and what its credential cannot."""

import asyncio
import json
import signal
import socket

import pytest

from shared import secrets
from shared.bus import Bus
from shared.contracts import hub as upkeep
from shared.contracts import terminal
from shared.contracts.agents import LIST_AGENTS
from shared.contracts.base import Nothing
from shared.contracts.messages import SEND
from shared.contracts.settings import CHANGED, CURRENT_SETTINGS
from shared.credentials import Credential
from shared.errors import SignInNeeded
from tests.conftest import scratch_hub
from tests.support.hub import free_port
from tests.support.waiting import eventually


def states(hub):
    return {host["name"]: host["state"] for host in hub.call("GET", "/api/hosts")["items"]}


def start_open(hub):
    hub.environment |= {
        "BACKLINE_NAME": "desk",
        "BACKLINE_NATS_BIND": "0.0.0.0",
        "BACKLINE_NATS_PORT": str(free_port()),
    }
    return hub.start()


@pytest.fixture
def open_hub(new_hub):
    return start_open(new_hub)


@pytest.mark.parametrize("apart", [False, True])
def test_a_joined_host_runs_agents_that_reach_the_hub_through_it(apart, database):
    with scratch_hub(apart, database) as hub:
        there = start_open(hub).join("laptop")
        app, web = hub.agent(), hub.agent_by_command("web", "--host", "laptop")
        large = "é" * 500_000
        web.deliver(large)
        assert web.bodies() == [large]

        inside = web.events("start")[0]["environment"]
        assert inside["BACKLINE_URL"] == f"http://127.0.0.1:{there['BACKLINE_PORT']}"
        assert not any("blh_" in value for value in inside.values())
        hub.run("tell", "app", "-", input=large, environment=inside)
        eventually(lambda: app.submitted() and app.submitted()[0].startswith("[via:backline from:web"), within=60)
        assert "Only the owner" in hub.refusal("agent", "stop", "app", environment=inside)
        assert "not the owner" in hub.refusal("status", environment=there)
        assert "terminal on laptop" in hub.run("doctor").stdout
        assert hub.run("doctor", environment=there).returncode == 0

        hub.kill(*(name for name in hub.processes if name != "laptop"))
        if not apart:  # The home remembers them.
            del hub.environment["BACKLINE_NATS_BIND"], hub.environment["BACKLINE_NATS_PORT"]
        hub.start()
        web.deliver("after the hub restarted")


def test_an_invite_works_once(open_hub):
    hub, elsewhere = open_hub, {"BACKLINE_HOME": str(open_hub.root / "elsewhere")}
    invite = hub.invite("laptop")
    assert states(hub)["laptop"] == "invited"
    assert "has not joined" in hub.refusal("agent", "start", "--host", "laptop")
    assert "whole invite" in hub.refusal("host", "join", input=invite[:-30], environment=elsewhere)
    hub.join("laptop", invite=f'"{invite[:80]}\r\n  {invite[80:]}"\n')
    assert "has been used" in hub.refusal("host", "join", input=invite, environment=elsewhere)
    assert "host revoke laptop" in hub.refusal("host", "add", "LAPTOP")
    assert "another name" in hub.refusal("host", "add", "desk")
    assert "part of the hub" in hub.refusal("host", "revoke", "desk")
    assert "not an address" in hub.refusal("host", "add", "other", "--address", "a b")


def test_a_hub_on_loopback_invites_no_other_machine(hub):
    assert "BACKLINE_NATS_BIND" in hub.refusal("host", "add", "laptop", "--address", "desk.example")
    hub.join("beside")


def test_a_revoked_host_is_cut_off_and_nothing_is_pasted_twice(open_hub):
    hub, there = open_hub, open_hub.join("laptop")
    web = hub.agent_by_command("web", "--host", "laptop")
    token = web.events("start")[0]["environment"]["BACKLINE_TOKEN"]
    web.hold()
    offered, behind = web.tell("offered"), web.tell("behind")
    credential = credential_of(hub, "laptop")

    assert hub.json("host", "revoke", "laptop")["agents"] == ["web"]
    eventually(lambda: "it was revoked" in hub.run("logs", environment=there).stdout, within=60)
    assert "revoked" in hub.run("doctor", environment=there, check=False).stdout
    with pytest.raises(SignInNeeded):
        asyncio.run(Bus("test", asyncio.create_task).connect(credential, lambda: None, patience=3))
    assert "token" in hub.refusal("status", environment={"BACKLINE_TOKEN": token})
    assert states(hub)["laptop"] == "revoked" and hub.message(offered)["outcome"] == "uncertain"

    web.tmux("kill-pane")
    hub.run("agent", "set", "web", "--host", "desk")
    moved = hub.agent_by_command("web")
    hub.run("queue", "cancel", offered)
    hub.until(behind, outcome="delivered")
    assert moved.bodies() == ["%%hold", "behind"]
    assert "backline down" in hub.refusal("host", "leave", environment=there)
    hub.kill("laptop", how=signal.SIGTERM)
    assert hub.json("host", "leave", environment=there)["left"]
    assert "No hub" in hub.refusal("status", environment=there)


def test_an_agent_that_outlived_its_hosts_revocation_can_be_stopped(hub):
    hub.join("laptop")
    web, own = hub.agent_by_command("web", "--host", "laptop"), socket.gethostname()
    hub.run("host", "revoke", "laptop")
    hub.kill("laptop", how=signal.SIGTERM)
    invite = hub.invite("laptop")
    hub.run("agent", "set", "web", "--host", own)
    hub.join("laptop", invite)
    hub.run("agent", "set", "web", "--host", "laptop")
    assert "still running" in hub.refusal("agent", "start", "web")
    hub.run("agent", "stop", "web")
    hub.agent_by_command("web", "web").deliver("again")
    assert len(web.events("start")) == 2


def test_a_restore_does_not_undo_a_revocation(hub):
    hub.join("laptop")
    web = hub.agent_by_command("web", "--host", "laptop")
    as_web = {"BACKLINE_TOKEN": web.events("start")[0]["environment"]["BACKLINE_TOKEN"]}
    backup = hub.json("backup")["file"]
    hub.run("host", "revoke", "laptop")
    hub.kill("hub", how=signal.SIGTERM)
    assert hub.json("restore", backup)["hosts"] == ["laptop"]
    hub.start()
    eventually(lambda: hub.run("status", environment=as_web, check=False).returncode)
    assert states(hub)["laptop"] == "revoked" and web.inspect()["state"] == "offline"


def test_nats_beyond_loopback_speaks_only_tls(open_hub):
    port, token = open_hub.nats_port("test"), open_hub.secret("nats", secrets.NATS_TOKEN)
    with socket.create_connection(("127.0.0.1", port), timeout=30) as plain, plain.makefile("rwb") as lines:
        assert json.loads(lines.readline().removeprefix(b"INFO "))["tls_required"]
        lines.write(f"CONNECT {json.dumps({'user': 'hub', 'pass': token})}\r\nPING\r\n".encode())
        lines.flush()
        assert b"PONG" not in lines.readline()


def test_a_host_gives_its_password_to_no_other_server(open_hub):
    invite = Credential.decode(open_hub.invite("laptop"))
    with scratch_hub() as other:
        start_open(other)
        misled = Credential([f"nats://127.0.0.1:{other.nats_port('test')}"], *list(vars(invite).values())[1:])
        elsewhere = {"BACKLINE_HOME": str(other.root / "elsewhere")}
        assert "CERTIFICATE_VERIFY" in other.refusal("host", "join", input=misled.encode(), environment=elsewhere)


def credential_of(hub, name):
    return Credential.decode((hub.home_of_host(name) / "joined" / "secrets" / secrets.HOST_CREDENTIAL).read_text())


def as_host(hub, name, act):
    """Run `act(bus, refusals)` with that host's credential, as a program on that machine could."""

    async def run():
        bus, refusals = Bus("test", asyncio.create_task), []
        await bus.connect(credential_of(hub, name), lambda: None)

        async def refused(error):
            refusals.append(str(error))

        bus.nats._error_cb = refused
        try:
            return await act(bus, refusals)
        finally:
            await bus.close()

    return asyncio.run(run())


def test_a_hosts_credential_reaches_only_its_own_subjects(open_hub):
    hub = open_hub
    hub.join("laptop"), hub.join("server")
    me, other = credential_of(hub, "laptop").user, credential_of(hub, "server").user
    to_publish = [
        *(each.subject("any", sender) for each in (SEND, LIST_AGENTS) for sender in ("hub", me)),
        *(upkeep.post_events("router").subject("any", sender) for sender in ("hub", other)),
        upkeep.post_events("gateway").subject("any", me),
        terminal.LAUNCH.subject(other, me),
        *(CHANGED, "deliver.router", f"reply.hub.{other}.a.b", "reply.hub.any.a.b", "$JS.API.STREAM.DELETE.router"),
    ]
    to_hear = [">", "reply.hub.>", "deliver.router", "command.>", f"query.terminal.{other}.>", "query.router.>"]

    async def act(bus, refusals):
        for subject in to_publish:
            await bus.nats.publish(subject, b"{}")
        for subject in to_hear:
            await bus.nats.subscribe(subject)
        await bus.call(CURRENT_SETTINGS, Nothing())  # Answered after each of those has been.
        return refusals

    refusals = as_host(hub, "laptop", act)
    assert len(refusals) == len(to_publish) + len(to_hear)
    assert all("permissions violation" in refusal for refusal in refusals)


def test_the_hub_answers_a_host_only_at_its_own_inbox(open_hub):
    open_hub.join("laptop")

    async def act(bus, refusals):
        heard = await bus.nats.subscribe(CHANGED)
        subject = CURRENT_SETTINGS.subject("any", credential_of(open_hub, "laptop").user)
        await bus.nats.publish(subject, b"{}", CHANGED, {"Reply": CHANGED})
        await bus.call(CURRENT_SETTINGS, Nothing())
        return heard.pending_msgs

    assert as_host(open_hub, "laptop", act) == 0


def test_a_host_cannot_report_on_another_hosts_agent(open_hub):
    hub = open_hub
    hub.join("laptop"), hub.join("server")
    app, mine = hub.agent_by_command("app", "--host", "server"), hub.agent_by_command("web", "--host", "laptop")
    app.hold()
    waiting, token = app.tell("still wanted"), secrets.new_token(secrets.AGENT_PREFIX)
    settled = {"message_id": waiting, "attempt": 1, "outcome": "delivered", "detail": "", "steps": [], "at": 1}
    launch = {"launch_id": "x", "tmux_socket": "x", "pane": "%0", "token_digest": secrets.digest(token)}
    launch |= {"conversation": None, "resumed": False}
    claims = [
        terminal.Settled(agent_id=app.started["id"], **settled),
        terminal.Settled(agent_id=mine.started["id"], **settled),
        terminal.Launched(agent_id=app.started["id"], **launch),
        terminal.HostStarted(host_id=credential_of(hub, "server").user, name="taken", launches=[]),
        terminal.HostStarted(host_id=credential_of(hub, "laptop").user, name="desk", launches=[]),
    ]
    events = [upkeep.Posted(id=str(n), kind=type(e).__name__, data=e.model_dump_json()) for n, e in enumerate(claims)]
    batch = upkeep.EventBatch(source="router.any", turn=("test", 0), events=events)
    as_host(hub, "laptop", lambda bus, _: bus.call(upkeep.post_events("router"), batch))

    assert set(states(hub)) == {"desk", "laptop", "server"}
    assert hub.message(waiting)["outcome"] == "stored" and app.inspect()["pane"] == app.pane
    assert "token" in hub.refusal("status", environment={"BACKLINE_TOKEN": token})
    app.release()
    hub.until(waiting, outcome="delivered")
