"""Reboots, restarts, limits and stalls."""

import os
import signal
import time
from datetime import datetime

import pytest

from tests.support.hooks import until_heard
from tests.support.waiting import eventually


def sessions(agent):
    return [start["session"] for start in agent.events("start")]


def reboot(hub, agents):
    server = hub.tmux_pid()
    hub.kill()
    for pid in (*(agent.pid for agent in agents), server):
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("way", ["hub", "hub_apart"])
def test_after_a_reboot_one_command_brings_each_agent_back_with_its_queue(request, way):
    hub = request.getfixturevalue(way)
    app, web, unused, stopped = (hub.agent(name, transcript=True) for name in ("app", "web", "unused", "stopped"))
    hub.run("agent", "stop", "stopped")
    for agent in (app, web):
        agent.hold()
    waiting = [agent.tell(f"{agent.name} {number}") for agent in (app, web) for number in range(3)]
    reboot(hub, [app, web, unused])

    try:
        if hub.apart:
            hub.start()
        else:
            (hub.home / "run" / "notify.lock").unlink()  # As for a service that an upgrade has just brought.
        said = hub.run("agent", "resume", "--all").stdout
        # One may be on its first message already.
        assert said.count(": ready") + said.count(": busy") == 3 and said.count("no conversation") == 1
        for message in waiting:
            hub.until(message, outcome="delivered")
        for agent in (app, web):
            assert agent.bodies() == ["%%hold", *(f"{agent.name} {number}" for number in range(3))]
            assert sessions(agent) == [sessions(agent)[0]] * 2
        assert len(set(sessions(unused))) == 2 and len(sessions(stopped)) == 1
        assert hub.alerts() == []
        assert "nothing to resume" in hub.run("agent", "resume", "--all").stdout
    finally:
        if not hub.apart:
            hub.run("down")


def test_status_says_who_was_running_but_not_who_was_left_by_its_own_command(hub):
    app, web, left = (hub.agent(name) for name in ("app", "web", "left"))
    left.type("/exit\r")
    left.until(state="offline", was_running=False)
    reboot(hub, [app, web])
    hub.start()
    eventually(lambda: len(hub.alerts()) == 2)
    assert {alert["agent_id"] for alert in hub.alerts()} == {app.started["id"], web.started["id"]}
    status = hub.run("status").stdout
    assert status.count("(was running)") == 2 and "`backline agent resume --all`" in status
    hub.run("agent", "stop", "web")
    assert [each["name"] for each in hub.json("agent", "resume", "--all")["items"]] == ["app"]


def test_start_resumes_only_when_asked_and_only_in_the_same_place(hub):
    app = hub.agent(transcript=True)

    def start_again(*options):
        app.deliver("hello")
        hub.run("agent", "stop", "app")
        return hub.json("agent", "start", "app", *options)["resumed"]

    hub.run("profile", "set", "other")
    assert [start_again("--resume"), start_again(), start_again("--resume", "--profile", "other")] == [
        True,
        False,
        False,
    ]
    assert sessions(app)[0] == sessions(app)[1] and len(set(sessions(app))) == 3


def test_an_agent_restarts_itself_after_its_turn_and_gets_its_message_first(hub):
    app, web = hub.agent(transcript=True), hub.agent("web", inbox_only=True)
    assert "Only app" in hub.refusal("agent", "restart", "app", environment={"BACKLINE_TOKEN": web.token()})
    app.deliver("%%run backline agent restart --message 'go on' %%hold")
    assert "when this turn ends" in eventually(lambda: app.events("ran"), within=60)[0]["output"]
    waiting = app.tell("waited")
    hub.until(waiting, condition="restarting")
    app.type("a draft")
    app.release()
    app.until(condition="human_typing", restarting=True)
    app.press("C-u")
    hub.until(waiting, outcome="delivered", within=60)
    assert app.bodies()[1:] == ["go on", "waited"] and "from:app " in app.submitted()[1]
    assert app.events("start")[1]["at"] < app.events("submit")[1]["at"]
    assert sessions(app) == [sessions(app)[0]] * 2 and hub.alerts() == []


def test_a_delayed_restart_outlives_the_hub_and_a_stop_calls_it_off(hub):
    app = hub.agent(transcript=True)
    app.hold()
    asked = time.time()
    hub.run("agent", "restart", "app", "--after", "3s")
    hub.kill()
    hub.start()
    app.until(state="idle", resumed=True, restarting=False, within=60)
    assert app.events("start")[1]["at"] >= asked + 3

    assert "1h later" in hub.run("agent", "restart", "app", "--after", "1h").stdout
    assert hub.json("agent", "stop", "app")["restarting"] is False

    (hub.root / "bin" / "claude").unlink()
    hub.run("agent", "restart", "app", "--after", "0.1s")
    assert "could not be restarted" in eventually(hub.alerts)[0]["text"]


def test_a_limit_keeps_its_reset_time_and_the_agent_is_told_to_carry_on_once(hub):
    app, error = hub.agent(), "You've hit your usage limit. Try again in 2 hours."
    app.deliver(f"%%fail {error}")
    blocked = app.until(state="blocked", reason="quota", detail=error)
    assert abs(datetime.fromisoformat(blocked["resets_at"]).timestamp() - time.time() - 7200) < 120
    until_heard(app, "StopFailure")
    assert "blocked until" in hub.run("status").stdout
    hub.kill()
    hub.start()
    app.until(state="blocked", resets_at=blocked["resets_at"])

    app.type("%%fail You've hit your usage limit. Try again in 1s.\r")
    eventually(lambda: len(app.submitted()) == 2)
    app.deliver("with the setting off, only the queue moves")
    hub.run("config", "set", "agents.carry_on", "true")
    brief_limit = "%%fail You've hit your usage limit. Try again in 1s."
    app.deliver(brief_limit)
    eventually(lambda: "Carry on" in app.bodies()[-1])
    app.deliver(brief_limit)
    app.deliver("the same limit again is left to the owner")
    app.until(condition="ready", waiting=0)
    assert ["Carry on" in body for body in app.bodies()] == [False] * 4 + [True, False, False]


def test_a_stall_and_an_unknown_screen_each_raise_one_alert_until_they_pass(hub):
    for key in ("stall_seconds", "stale_threshold_seconds", "monitor_interval_seconds"):
        hub.set(f"timing.{key}", 1)
    app = hub.agent()
    app.hold()
    assert [alert["kind"] for alert in eventually(hub.alerts)] == ["stalled"]
    assert "(stalled)" in hub.run("status").stdout
    hub.set("timing.stall_seconds", 3600)
    app.release()
    app.until(condition="ready")
    eventually(lambda: hub.alerts() == [])

    app.script(foreign_screen=True)
    waiting = [app.tell(text) for text in ("one", "two")]
    (alert,) = eventually(hub.alerts)
    hub.kill()
    hub.start()
    app.until(trouble="unrecognised")
    assert alert["kind"] == "unrecognised" and hub.alerts() == [alert] and app.bodies() == ["%%hold"]
    app.script(foreign_screen=False)
    hub.until(waiting[1], outcome="delivered")
    eventually(lambda: hub.alerts() == [])
