import json
import plistlib
import shlex
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

from backline.hub.at_login import Launchd
from shared.config import BACKED_UP, Config
from tests.conftest import scratch_hub
from tests.support.hub import BACKLINE, SUPPORT, Agent, write_script
from tests.support.waiting import eventually


def test_a_restore_holds_what_was_waiting_and_repeats_nothing(hub):
    app, web = hub.agent(), hub.agent("web")
    app.hold()
    since, never = app.tell("delivered since"), app.tell("%%cancelled since")
    file = hub.json("backup")["file"]
    assert "already exists" in hub.refusal("backup", file)
    hub.run("queue", "cancel", never)
    app.release()
    hub.until(since, outcome="delivered")
    hub.run("agent", "stop", "web")
    web = hub.agent("web")

    assert "backline down" in hub.refusal("restore", file)
    hub.kill(how=signal.SIGTERM)
    assert hub.json("restore", file)["held"] == 2
    hub.start()
    app.deliver("new")
    web.deliver("to the launch that really runs")
    waiting = hub.json("queue")["items"]
    assert [(each["outcome"], each["condition"]) for each in waiting] == [("held", "restored")] * 2
    hub.run("queue", "resend", since, never)
    app.until(waiting=0)
    assert app.bodies() == ["%%hold", "delivered since", "new", "%%cancelled since"]


def test_a_backup_of_separate_services_opens_in_a_new_home(hub_apart):
    app = hub_apart.agent()
    hub_apart.set("timing.grace_period_seconds", 0.01)
    app.hold()
    large = [app.tell(letter * 1_000_000) for letter in "ab"]
    token = app.token()
    file = hub_apart.json("backup", hub_apart.root)["file"]
    with zipfile.ZipFile(file) as archive:
        contents = b"".join(map(archive.read, archive.namelist()))
    assert token.encode() not in contents and hub_apart.run("token").stdout.strip().encode() not in contents
    hub_apart.run("agent", "stop", "app")

    with scratch_hub() as new:
        new.run("restore", file)
        new.start()
        assert new.run("config", "get", "timing.grace_period_seconds").stdout == "0.01\n"
        assert [item["id"] for item in new.json("inbox", environment={"BACKLINE_TOKEN": token})["items"]] == large
        eventually(lambda: new.call("GET", "/api/agents/app")["state"] == "offline")
        Agent(new, new.json("agent", "start", "app")).deliver("hello")


def test_a_restore_reaches_the_volumes_of_a_compose_hub(hub_apart):
    hub, app = hub_apart, hub_apart.agent()
    hub.run("agent", "stop", "app")
    waiting = app.tell("in the backup")
    file = hub.json("backup", hub.root)["file"]
    app.tell("only in what is replaced")
    write_script(hub.root / "bin" / "docker", [sys.executable, str(SUPPORT / "standin_docker.py")])
    link = hub.root / "workstation" / "compose" / "compose.json"
    link.parent.mkdir(parents=True)
    link.write_text(json.dumps({"project": "backline", "terminal": "container", "projects": "/code"}))
    there = {"environment": {"BACKLINE_HOME": str(hub.root / "workstation")}}

    assert "never run" in hub.refusal("restore", file, **there)
    for service in BACKED_UP:  # As each container does when it starts.
        shutil.copytree(hub.home_of("nats") / "secrets", hub.home_of(service) / "secrets", dirs_exist_ok=True)
    assert "already running" in hub.refusal("restore", file, **there)  # Even if Docker does not know of it.
    hub.kill(how=signal.SIGTERM)
    (hub.root / "terminal.running").touch()
    assert "docker compose stop" in hub.refusal("restore", file, **there)
    (hub.root / "terminal.running").unlink()
    assert f"{link} is not a whole" in hub.refusal("restore", link, **there)
    restored = hub.json("restore", file, **there)
    assert restored["held"] == 1
    assert any(b"only in what is replaced" in path.read_bytes() for path in Path(restored["replaced"]).iterdir())

    (hub.home_of("terminal") / "terminal" / "host-id").write_text("compose")
    hub.start()
    assert [(each["id"], each["outcome"]) for each in hub.json("queue")["items"]] == [(waiting, "held")]
    app = Agent(hub, hub.json("agent", "start", "app"))
    hub.run("queue", "resend", waiting)
    hub.until(waiting, outcome="delivered")
    (submitted,) = app.submitted()
    assert "in the backup" in submitted


def test_a_restore_that_cannot_reach_postgresql_changes_nothing(hub):
    box = hub.agent(inbox_only=True)
    file = hub.json("backup")["file"]
    box.tell("kept")
    hub.kill(how=signal.SIGTERM)
    nowhere = {"BACKLINE_DATABASE_URL": f"postgresql:///backline?host={hub.root}"}
    assert "nothing was changed" in hub.refusal("restore", file, environment=nowhere)
    hub.start()
    assert len(box.inbox()) == 1


def test_a_damaged_backup_changes_nothing(hub):
    box = hub.agent(inbox_only=True)
    box.tell("kept")
    file = hub.root / "backup.zip"
    hub.run("backup", file)
    assert "No such file" in hub.refusal("backup", hub.root / "nowhere" / "backup.zip")
    hub.kill(how=signal.SIGTERM)
    whole = file.read_bytes()
    for damaged in (whole[:-100], whole[:200] + bytes(50) + whole[250:], b"text"):
        file.write_bytes(damaged)
        assert "nothing was changed" in hub.refusal("restore", file)
    hub.start()
    assert [item["outcome"] for item in box.inbox()] == ["stored"]


def test_an_event_that_keeps_failing_is_set_aside_and_retried(new_hub):
    hub = new_hub.start("alerts_fail")
    app, web = hub.agent(), hub.agent("web")
    app.tmux("kill-session")
    eventually(lambda: "AlertRaised events set aside" in hub.run("doctor", check=False).stdout)
    web.deliver("not blocked")
    assert "set aside" in hub.run("doctor", "--retry", check=False).stdout
    assert "planted" in hub.run("logs", "notify").stdout
    assert "planted" not in hub.run("logs", "router").stdout
    hub.kill()
    hub.start()
    hub.run("doctor", "--retry")
    assert "app has ended" in hub.alerts()[0]["text"]


def test_metrics(hub):
    hub.agent().deliver("hello")
    hub.agent("box", inbox_only=True).tell("waits")
    assert hub.metric('backline_queue_depth{agent="box"}') == 1
    assert hub.metric('backline_queue_age_seconds{agent="box"}') > 0
    assert (
        hub.metric("backline_delivery_seconds_count") == hub.metric('backline_messages_total{outcome="delivered"}') == 1
    )
    assert hub.metric('backline_consumer_lag{consumer="gateway",source="router.any"}') == 0


def test_logs_follow(hub):
    app = hub.agent()
    with subprocess.Popen(
        [BACKLINE, "logs", "notify", "-f", "--json"], env=hub.environment, stdout=subprocess.PIPE
    ) as logs:
        try:
            assert json.loads(logs.stdout.readline())["message"] == "ready"
            app.tmux("kill-session")
            assert json.loads(logs.stdout.readline())["kind"] == "dead_agent"
        finally:
            logs.terminate()


def test_the_systemd_units_command_starts_the_hub(new_hub):
    hub = new_hub
    assert "up --detach" in hub.refusal("service", "install", environment={"PATH": "/nowhere"})
    systemctl = hub.root / "bin" / "systemctl"
    systemctl.write_text('#!/bin/sh\necho "$@" >> "$0.calls"\n')
    systemctl.chmod(0o755)
    hub.home.mkdir(exist_ok=True)
    (hub.home / "env").write_text("MODEL_KEY='from the file'\n")
    installing = subprocess.Popen([BACKLINE, "service", "install"], env=hub.environment | {"OTHER_KEY": "secret"})
    eventually(lambda: "enable --now" in "".join(path.read_text() for path in hub.root.glob("bin/*.calls")))

    (unit,) = (hub.root / "user" / ".config" / "systemd" / "user").iterdir()
    settings = [line.split("=", 1) for line in unit.read_text().splitlines() if "=" in line]
    environment = dict(shlex.split(value)[0].split("=", 1) for name, value in settings if name == "Environment")
    command = shlex.split(dict(settings)["ExecStart"].replace("$$", "$"))
    assert dict(settings)["KillMode"] == "process" and "OTHER_KEY" not in environment
    hub.processes["hub"] = subprocess.Popen(command, env=environment | {"HOME": hub.environment["HOME"]})
    assert installing.wait(60) == 0
    assert hub.start().agent().events("start")[0]["environment"]["MODEL_KEY"] == "from the file"

    hub.run("service", "uninstall")
    assert not unit.exists() and "disable --now" in systemctl.with_suffix(".calls").read_text()


def test_the_launchd_job_leaves_agents_running(monkeypatch, tmp_path):
    monkeypatch.setenv("BACKLINE_HOME", str(tmp_path / "<a & b>"))
    job = plistlib.loads(Launchd(Config()).describe().encode())
    assert job["AbandonProcessGroup"] and job["EnvironmentVariables"]["BACKLINE_HOME"].endswith("<a & b>")


def test_what_the_last_release_stored_opens_whole(new_hub):
    new_hub.run("restore", Path(__file__).parents[1] / "fixtures" / "released" / "0.1.0.zip")
    hub = new_hub.start()
    assert hub.call("GET", "/api/agents/desk")["watches"] == ["acme/app"]
    assert hub.run("config", "get", "timing.grace_period_seconds").stdout == "0.01\n"
    assert "still waiting" in hub.run("inbox", "--agent", "desk").stdout
    (reply,) = hub.call("GET", "/api/agents/app/timeline?search=released+reply&kind=reply")["items"]
    assert reply["text"] == "the released reply"
    assert [alert["kind"] for alert in hub.alerts()] == ["dead_agent"]
    hub.agent("new").deliver("hello")
