"""The ledger with a process per service, and a visitor on a joined host."""

import json
import signal
import subprocess
from pathlib import Path

import httpx

from shared.credentials import Credential
from tests.support.hub import Agent
from tests.support.ledger import Caller, Stdio
from tests.support.waiting import eventually

HOOK = Path(__file__).parents[2] / "services/terminal/hook.pl"


def test_visitors_on_two_hosts_and_a_host_that_is_away(hub_apart):
    hub, owner = hub_apart, Caller(hub_apart)
    there, folder = hub.join("laptop"), hub.folder("common")
    with Stdio(hub, folder) as near, Stdio(hub, folder) as beside, Stdio(hub, folder, **there) as far:
        task = far("create_task", plan_id=far("create_plan", title="Far")["id"], goal="Away")["id"]
        session = far("set_status", id=task, status="active")["session_id"]
        assert "for the ledger alone" in far.refusal("agents")
        assert far("claim_files", paths=["a.py"])["collisions"] == []
        assert near("claim_files", paths=["a.py"])["collisions"] == []  # That is another host's file.
        assert len(beside("claim_files", paths=["*.py"])["collisions"]) == 1
        assert "a collision on" in near("board")["notices"][0] and "notices" not in near("board")

        password = Credential.decode(
            (hub.home_of_host("laptop") / "joined/secrets/BACKLINE_HOST_CREDENTIAL").read_text()
        )
        with httpx.Client(base_url=f"http://127.0.0.1:{there['BACKLINE_PORT']}", trust_env=False) as relay:
            as_host = Caller(hub, password.password).headers
            visitor = Caller(hub, relay.post("/api/ledger/visitors", headers=as_host).json()["token"])
            assert relay.get("/api/ledger/board", headers=as_host).status_code == 401
            assert relay.get("/api/ledger/board", headers=visitor.headers).status_code == 200
            for headers in (as_host, visitor.headers):
                assert relay.get("/api/agents", headers=headers).status_code == 403
        assert "only on the host that issued it" in visitor.refusal("GET", "/board")

        hub.processes["laptop"].send_signal(signal.SIGSTOP)
        try:
            hub.kill("ledger")
            far.process.kill()
            near.process.kill()
            hub.start_part("ledger")
            eventually(hub.is_healthy, within=60)
            eventually(lambda: len(owner("GET", "/sessions", status="reaped")["items"]) == 1, within=60)
            assert owner("GET", f"/sessions/{session}")["status"] == "active"
        finally:
            hub.processes["laptop"].send_signal(signal.SIGCONT)
        eventually(lambda: owner("GET", f"/sessions/{session}")["status"] == "reaped", within=60)
        assert beside("set_status", id=task, status="active")["orphaned"] is False


def test_a_compaction_is_answered_by_the_hook_or_else_by_a_message(hub_apart):
    hub, owner = hub_apart, Caller(hub_apart)
    hub.join("laptop")
    agent = Agent(hub, hub.call("POST", "/api/agents", dir=str(hub.folder("app")), host="laptop"))
    as_agent, task = Caller(hub, agent.token()), owner.task(owner.plan(), "Keep going")
    as_agent.set(task, "active")
    as_agent.claim("kept.py")

    def compact():
        payload = json.dumps({"hook_event_name": "SessionStart", "source": "compact"})
        variables = agent.events("start")[-1]["environment"]
        return subprocess.run(["perl", HOOK], input=payload, env=variables, capture_output=True, text=True).stdout

    said = json.loads(eventually(compact))["hookSpecificOutput"]["additionalContext"]
    assert f'You hold task 1 "Keep going" (id {task})' in said and f"{agent.folder}/kept.py" in said

    as_agent("PATCH", f"/tasks/{task}", notes="Half done")
    hub.kill("ledger")
    compact()
    hub.start_part("ledger")
    eventually(lambda: any("Half done" in text for text in agent.submitted()), within=60)
