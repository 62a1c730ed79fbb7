"""The main job, by the command, in one process and with a process per service."""

import json
import os
import signal
import subprocess

from tests.support.waiting import eventually


def test_two_agents_and_the_owner_talk(any_hub):
    hub = any_hub
    app, ops = hub.agent_by_command("app"), hub.agent_by_command("ops", "--runtime", "shell")
    assert (app.started["state"], ops.started["state"]) == ("idle", "idle")

    first = hub.json("tell", "app", "hello")["id"]
    hub.until(first, outcome="delivered")
    assert app.submitted() == [f"[via:backline from:owner id:{first}] hello "]

    app.hold()
    ops.type("backline tell app from the command\r")
    eventually(lambda: len(app.inbox()) == 1)
    ops.type("""curl -s -H "Authorization: Bearer $BACKLINE_TOKEN" -d '{"to":"app","text":"from curl"}' """)
    ops.type("$BACKLINE_URL/api/messages\r")
    eventually(lambda: len(app.inbox()) == 2)
    large = "é" * 500_000
    last = hub.json("tell", "app", "-", input=large)
    urgent = hub.json("tell", "app", "--priority", "urgent")
    assert (urgent["outcome"], urgent["condition"]) == ("stored", "agent_working")
    assert hub.run("status").stdout.splitlines()[1].split()[:5] == ["app", "claude", "busy", "agent_working", "4"]
    assert app.inbox()[-1]["text"].endswith(large)

    app.release()
    hub.until(last["id"], outcome="delivered")
    assert app.bodies()[2:] == ["urgent", "from the command", "from curl", large]
    assert [text.split()[1] for text in app.submitted()[2:]] == ["from:owner", "from:ops", "from:ops", "from:owner"]
    assert not any(event["during_turn"] for event in app.events("submit"))

    steps = hub.json("trace", urgent["id"])["steps"]
    assert [step["step"] for step in steps] == ["stored", "waiting", "staged", "pasted", "submitted", "delivered"]
    assert steps[1]["detail"] == "agent_working (busy)"

    os.kill(app.pid, signal.SIGKILL)
    eventually(hub.alerts)
    assert "app has ended" in hub.run("status").stdout
    waiting = hub.json("tell", "app", "when you are back")
    assert waiting["condition"] == "offline"
    assert len(app.events("start")) == 1

    hub.run("agent", "start", "app")
    hub.until(waiting["id"], outcome="delivered")
    assert hub.json("status")["needs_you"] == []
    assert hub.run("doctor").returncode == 0


def test_the_stream_resumes_from_an_id(any_hub):
    hub = any_hub
    app = hub.agent()

    def read_until(kind, lines):
        events = []
        for line in lines:
            if line.startswith("data: "):
                events.append(json.loads(line.removeprefix("data: ")))
                if events[-1]["kind"] == kind:
                    return events
        raise AssertionError(f"the stream ended before {kind}")

    with hub.api.stream("GET", "/api/stream") as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        sent = app.tell("one")
        stored = read_until("message.stored", response.iter_lines())[-1]
    assert (stored["agent"], stored["message"]) == ("app", sent)

    hub.until(sent, outcome="delivered")
    with hub.api.stream("GET", "/api/stream", headers={"Last-Event-ID": str(stored["id"])}) as response:
        missed = read_until("message.delivered", response.iter_lines())
    assert [event["id"] for event in missed] == list(range(stored["id"] + 1, missed[-1]["id"] + 1))
    assert missed[-1]["message"] == sent


def test_discovery_reads_the_repository(any_hub):
    folder = any_hub.folder("_my.app")
    subprocess.run(["git", "init", "-q"], cwd=folder, check=True)
    subprocess.run(["git", "remote", "add", "origin", "git@github.com:acme/app.git"], cwd=folder, check=True)
    before = sorted(path for path in folder.rglob("*"))
    agent = any_hub.agent_by_command("_my.app", "--runtime", "shell")
    assert (agent.name, agent.started["repo"]) == ("my.app", "acme/app")
    any_hub.until(agent.tell("hi"), outcome="shown")
    assert sorted(path for path in folder.rglob("*")) == before
