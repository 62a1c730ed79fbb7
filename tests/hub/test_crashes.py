"""Whatever is killed, and whenever, nothing is lost and nothing is repeated."""

import os
import signal
import subprocess
from contextlib import closing, suppress

import httpx
import psutil
import pytest

from tests.support.clock import Clock
from tests.support.faults import CRASHES
from tests.support.hub import BACKLINE
from tests.support.person import attached
from tests.support.waiting import eventually


def wait_for_death(hub):
    assert hub.processes.pop("hub").wait(20) == -signal.SIGKILL


@pytest.mark.parametrize("phase", CRASHES)
def test_the_hub_is_killed_at_each_phase(new_hub, phase):
    hub = new_hub.start(phase)
    app = hub.agent()
    with suppress(httpx.TransportError):
        app.send("first", key="first")
    wait_for_death(hub)
    hub.start()
    first = app.tell("first", key="first")
    app.deliver("second")
    assert app.bodies() == ["first", "second"]
    assert len(app.events("paste")) == 2
    assert hub.message(first)["outcome"] == "delivered"


def test_with_no_evidence_after_a_crash_it_is_uncertain_and_not_pasted_again(new_hub):
    hub = new_hub.start("after_enter")
    hub.set("timing.confirm_timeout_seconds", 1)
    app = hub.agent(hooks=False)
    with suppress(httpx.TransportError):
        app.send("first", key="first")
    wait_for_death(hub)
    hub.start()
    hub.until(app.tell("first", key="first"), outcome="uncertain")
    hub.kill()
    hub.start()
    assert app.send("second")["outcome"] == "held"
    assert app.bodies() == ["first"]


def test_an_offer_repeated_before_its_outcome_is_heard_is_not_pasted_again(new_hub):
    hub = new_hub.start("router_never_hears_outcomes")
    app = hub.agent()
    first = app.tell("first")
    eventually(lambda: app.events("turn_end"))
    assert "already being delivered" in hub.refusal("queue", "cancel", first)
    app.until(condition="ready")
    hub.kill()
    hub.start()
    app.deliver("second")
    assert app.bodies() == ["first", "second"]


def test_while_the_router_is_away_a_send_gets_503_and_the_command_retries(hub_apart):
    hub = hub_apart
    app = hub.agent()
    hub.kill("router")
    refused = hub.api.post("/api/messages", json={"to": "app", "text": "first", "key": "k"})
    assert (refused.status_code, refused.headers["content-type"]) == (503, "application/problem+json")
    assert hub.api.get("/health").status_code == 503
    assert "router" in hub.run("doctor", check=False).stdout.split("FIX")[1]
    hub.start()

    os.kill(hub.processes["router"].pid, signal.SIGSTOP)
    try:
        telling = subprocess.Popen([BACKLINE, "tell", "app", "first", "--key", "k"], env=hub.environment)
        assert hub.api.post("/api/messages", json={"to": "app", "text": "first", "key": "k"}).status_code == 503
    finally:
        os.kill(hub.processes["router"].pid, signal.SIGCONT)
    assert telling.wait(30) == 0
    app.deliver("second")
    assert app.bodies() == ["first", "second"]


def test_while_the_terminal_is_away_hooks_spool_and_offers_stay_out(hub_apart):
    hub = hub_apart
    app = hub.agent()
    app.hold()
    first, second = app.tell("first"), app.tell("second")
    hub.kill("terminal")
    assert app.inspect()["condition"] == "unknown"
    assert hub.api.post(f"/api/messages/{first}/cancel").status_code == 503
    assert hub.call("POST", f"/api/messages/{second}/cancel")["outcome"] == "cancelled"
    app.release()
    eventually(lambda: list(hub.home_of("terminal").glob("terminal/launches/*/spool/[0-9]*")))
    hub.start()
    hub.until(first, outcome="delivered")
    assert app.bodies() == ["%%hold", "first"]


def test_a_paused_hub_does_not_stall_the_agent(hub):
    app = hub.agent()
    os.kill(hub.processes["hub"].pid, signal.SIGSTOP)
    try:
        app.type("by hand\r")
        eventually(lambda: [event["name"] for event in app.events("hook")][-1] == "Stop")
    finally:
        os.kill(hub.processes["hub"].pid, signal.SIGCONT)
    app.deliver("next")


def test_nats_loses_its_store(hub_apart):
    hub = hub_apart
    app = hub.agent()
    app.hold()
    first = app.tell("first")
    hub.kill("nats", how=signal.SIGTERM)
    subprocess.run(["rm", "-r", hub.home_of("nats") / "nats" / "jetstream"], check=True)
    app.release()
    hub.start()
    hub.until(first, outcome="delivered")
    app.deliver("second")
    assert app.bodies() == ["%%hold", "first", "second"]


@pytest.mark.parametrize("child", ["nats-server", "tmux: client"])
def test_the_hub_replaces_a_killed_child(hub, child):
    app = hub.agent()
    (victim,) = [each for each in psutil.Process(hub.processes["hub"].pid).children() if each.name() == child]
    victim.kill()
    hub.until(hub.json("tell", "app", "hello")["id"], outcome="delivered")
    assert app.bodies() == ["hello"]
    assert hub.alerts() == []


def test_a_death_while_the_hub_is_down_is_reported_at_its_start(hub):
    app, web = hub.agent(), hub.agent("web")
    hub.kill()
    os.kill(app.pid, signal.SIGKILL)
    hub.start()
    assert "app has ended" in eventually(hub.alerts)[0]["text"]
    web.deliver("still here")


def test_the_tmux_server_dies_and_a_new_one_reuses_pane_ids(hub):
    app = hub.agent()
    app.hold()
    waiting = app.tell("for app")
    subprocess.run(["tmux", "-S", app.socket, "kill-server"], check=True)
    eventually(hub.alerts)
    web = hub.agent("web")
    web.deliver("for web")
    assert web.bodies() == ["for web"]
    assert hub.message(waiting)["condition"] == "offline"


@pytest.mark.parametrize("text", ["short", "a\nb\nc\nd\ne"], ids=["short", "as many lines"])
def test_a_persons_own_paste_is_not_taken_for_ours_after_a_crash(new_hub, text):
    hub = new_hub.start()
    hub.set("timing.confirm_timeout_seconds", 1)
    app = hub.agent()
    with attached(app) as press:
        hub.kill()
        hub.start("after_pasting")
        with suppress(httpx.TransportError):
            app.send(text, key="k")
        wait_for_death(hub)
        eventually(lambda: app.events("paste"))
        press("\x15\x1b[200~my\rown\rprivate\rlong\rdraft\x1b[201~")
        eventually(lambda: len(app.events("paste")) == 2)
    hub.start()
    hub.until(app.tell(text, key="k"), outcome="uncertain")
    assert app.submitted() == []


def test_a_message_that_expired_while_the_hub_was_down_is_not_delivered(hub):
    app = hub.agent()
    app.hold()
    brief = app.tell("only now", expires=60)
    hub.kill()
    app.release()
    hub.start("clock_ahead")
    hub.until(brief, outcome="expired")
    app.until(waiting=0)
    assert [body.split()[0] for body in app.bodies()] == ["%%hold", "Expired"]


def test_priority_still_goes_first_after_the_terminal_was_away(hub_apart):
    hub = hub_apart
    app = hub.agent()
    app.hold()
    normal = app.tell("normal")
    hub.kill("terminal")
    app.tell("urgent", priority=True)
    app.release()
    hub.start()
    hub.until(normal, outcome="delivered")
    assert app.bodies() == ["%%hold", "urgent", "normal"]


def test_a_delivery_that_meets_a_full_disk_is_tried_again(hub):
    app = hub.agent()
    (launch,) = hub.home.glob("terminal/launches/*")
    hub.run("agent", "pause", "app")
    (launch / f"backline-{(message := app.tell('hello'))}-1").symlink_to("/dev/full")
    hub.run("agent", "unpause", "app")
    hub.until(message, outcome="delivered")
    assert app.bodies() == ["hello"]
    assert "Check the disk" in hub.logs()


def test_the_end_of_a_turn_is_remembered_across_a_crash(new_hub):
    hub = new_hub.start("after_loading")
    hub.set("timing.stale_threshold_seconds", 600)
    app = hub.agent()
    app.type("%%hold\r")
    app.until(state="busy")
    waiting = app.tell("next")
    app.release()
    wait_for_death(hub)
    hub.start()
    hub.until(waiting, outcome="delivered")


def test_agents_survive_a_tmux_server_that_stalls_past_the_timeout(hub):
    app, web = hub.agent(), hub.agent("web")
    server, terminal = psutil.Process(hub.tmux_pid()), psutil.Process(hub.processes["hub"].pid)
    before = set(terminal.children())
    server.suspend()
    try:
        waiting = [app.tell("hello"), web.tell("hello")]
        eventually(lambda: any(child.name() == "tmux: client" for child in set(terminal.children()) - before))
    finally:
        server.resume()
    for message_id in waiting:
        hub.until(message_id, outcome="delivered")
    assert app.bodies() == web.bodies() == ["hello"]


def test_a_visit_before_the_clock_was_set_back_does_not_make_a_paste_uncertain(new_hub):
    with closing(Clock(new_hub)) as clock:
        hub = new_hub.start(f"{Clock.PLANT},after_pasting")
        hub.set("timing.confirm_timeout_seconds", 3)
        app, folded = hub.agent(), "a\nb\nc\nd\ne"
        with attached(app):
            clock.step(-3600)
            with suppress(httpx.TransportError):
                app.send(folded, key="k")
            wait_for_death(hub)
            hub.start(Clock.PLANT)
            app.deliver(folded, key="k")


def test_a_slow_terminal_still_presses_enter(new_hub):
    app = new_hub.start("slow_looks").agent()
    new_hub.until(app.tell("hello"), within=40, outcome="delivered")


def test_tmux_outlives_a_hub_whose_client_is_slow_to_leave(hub):
    app = hub.agent()
    app.deliver("before")
    (client,) = [each for each in psutil.Process(hub.processes["hub"].pid).children() if each.name() == "tmux: client"]
    client.suspend()
    hub.kill(how=signal.SIGKILL)
    for _ in range(5):  # Each is another client that leaves.
        app.screen()
    client.kill()
    hub.start()
    app.deliver("after")
    assert app.bodies() == ["before", "after"]
