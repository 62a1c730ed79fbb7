"""Failures that people have reported against other tools, each with the right result."""

import os
import signal
from contextlib import closing
from datetime import datetime

import pytest

from tests.support.clock import Clock
from tests.support.person import attached
from tests.support.waiting import eventually


def after_more_looks(hub, looks=5):
    """Proof that the hub had its chances: it has read the pane this many more times."""
    target = hub.metric("backline_tmux_commands_total") + 6 * looks
    eventually(lambda: hub.metric("backline_tmux_commands_total") >= target)


def test_r01_a_folded_paste_with_a_deaf_spell_is_one_turn(hub):
    app = hub.agent(deaf_after_paste=0.8)
    text = "\n".join(f"line {number}" for number in range(40))
    sent = app.deliver(text)
    assert app.bodies() == [text]
    assert len(app.events("paste")) == 1
    delivered = hub.call("GET", f"/api/messages/{sent}/trace")["steps"][-1]

    assert datetime.fromisoformat(delivered["at"]).timestamp() >= app.events("submit")[0]["at"]


def test_r02_an_enter_read_as_a_newline_leaves_no_trace(hub):
    app = hub.agent(fast_input=0.12)
    app.deliver("run lint")
    app.deliver("and again")
    assert app.bodies() == ["run lint", "and again"]
    assert app.until(state="idle", condition="ready")


def test_r03_dropped_enters_never_merge_two_messages(hub):
    hub.set("timing.confirm_timeout_seconds", 1)
    app = hub.agent(drop_enter=True)
    alpha, beta = app.tell("alpha"), app.tell("beta")
    hub.until(alpha, outcome="uncertain")
    hub.until(beta, outcome="held", condition="unconfirmed_delivery")
    assert len(app.events("paste")) == 1

    app.script(drop_enter=False)
    app.press("Enter")  # The person sends what was left in the box, and that is evidence enough.
    hub.until(beta, outcome="delivered")
    assert app.bodies() == ["alpha", "beta"]
    assert hub.message(alpha)["outcome"] == "delivered"
    eventually(lambda: hub.alerts() == [])


@pytest.mark.parametrize("draft", ["drop the table only after", "one\ntwo\nthree"], ids=["a line", "three lines"])
def test_r04_a_draft_is_never_touched_however_long_it_stands(new_hub, draft):
    hub = new_hub.start()
    app = hub.agent()
    app.type(draft)
    eventually(lambda: app.input() == draft)
    normal, urgent = app.send("normal"), app.tell("urgent", priority=True)
    assert (normal["outcome"], normal["condition"]) == ("stored", "human_typing")
    hub.kill()
    hub.start("clock_ahead")
    after_more_looks(hub)
    assert app.input() == draft
    assert hub.message(urgent)["condition"] == "human_typing"

    app.press("C-u")
    hub.until(normal["id"], outcome="delivered")
    assert app.bodies() == ["(queued 7 min ago) urgent", "(queued 7 min ago) normal"]


def test_r05_copy_mode_and_its_selection_survive_a_priority_message(hub):
    app = hub.agent()
    app.tmux("copy-mode")
    for action in ("begin-selection", "cursor-up"):
        app.press("-X", action)
    urgent = app.send("urgent", priority=True)
    assert urgent["condition"] == "unattended_copy_mode"
    assert "press q" in hub.run("doctor", check=False).stdout
    with attached(app) as press:
        app.until(condition="human_reading")
        after_more_looks(hub)
        assert app.tmux("display-message", "-p", "#{pane_in_mode}#{selection_present}") == "11\n"
        assert app.input() == ""
        press("q")
        hub.until(urgent["id"], outcome="delivered")
    assert app.bodies() == ["urgent"]


def test_r06_an_open_dialog_is_not_answered(hub):
    app = hub.agent()
    app.script(dialog=True)
    sent = app.send("yes", priority=True)
    assert sent["condition"] == "waiting_for_human"
    assert app.inspect()["reason"] == "permission"
    after_more_looks(hub, 3)
    assert app.input() == ""
    app.script(dialog=False)
    hub.until(sent["id"], outcome="delivered")


def test_r06_a_dialog_that_opens_after_the_paste_is_not_answered(hub):
    hub.set("timing.confirm_timeout_seconds", 1)
    app = hub.agent(dialog_on_paste=True)
    assert "dialog" in hub.until(app.tell("yes"), outcome="uncertain")["detail"]
    assert app.events("dialog_answered") == []


@pytest.mark.parametrize("style", ["faint", "cursor"])
def test_r07_a_suggestion_is_not_a_draft(hub, style):
    app = hub.agent(suggestion=style)
    app.deliver("hello")
    app.until(condition="ready")
    assert app.bodies() == ["hello"]


def test_r07_plain_text_is_a_draft(hub):
    app = hub.agent(suggestion="plain")
    assert app.send("hello")["condition"] == "human_typing"
    after_more_looks(hub)
    assert app.input() == ""


def test_r08_only_a_spinner_at_the_box_means_busy(hub):
    app = hub.agent(spinner="old")
    app.deliver("one")
    app.script(spinner="live")
    app.until(state="busy")
    second = app.tell("two")
    after_more_looks(hub, 3)
    assert hub.message(second)["condition"] == "agent_working"
    assert app.bodies() == ["one"]


def test_r10_a_cli_that_never_submits_gets_one_paste_and_one_alert(hub):
    hub.set("timing.confirm_timeout_seconds", 1)
    app = hub.agent(drop_enter=True, version="9.0.0")
    sent = [app.tell(text) for text in ("one", "two", "three")]
    eventually(hub.alerts)
    app.press("C-u")
    app.until(condition="ready")
    assert [hub.message(each)["outcome"] for each in sent] == ["uncertain", "held", "held"]
    assert [item["text"].split()[-1] for item in app.inbox()] == ["one", "two", "three"]
    assert [alert["kind"] for alert in hub.alerts()] == ["uncertain_delivery"]
    assert len(app.events("paste")) == 1
    assert f"queue resend {sent[0]}" in " ".join(hub.run("status").stdout.split())


@pytest.mark.parametrize("crash", [False, True], ids=["hub runs", "hub killed"])
def test_r11_a_turn_that_shows_nothing_for_a_while_is_still_one_turn(hub, crash):
    app = hub.agent(frozen_after_submit=5)
    sent = app.tell("once")
    eventually(app.submitted)
    if crash:
        hub.kill()
        hub.start()
    hub.until(sent, outcome="delivered")
    assert app.bodies() == ["once"]
    assert len(app.events("paste")) == 1
    assert "\x03" not in app.input()


def test_r12_a_failed_read_is_made_good_by_the_sweep(new_hub):
    hub = new_hub.start("first_read_fails")
    hub.set("timing.monitor_interval_seconds", 0.5)
    app = hub.agent()
    app.deliver("hello")
    assert app.bodies() == ["hello"]
    assert "planted" in hub.logs()


def test_r17_control_bytes_never_reach_the_pane(hub):
    app = hub.agent()
    hub.until(hub.json("tell", "app", "-", input="hi \x1b[201~\rbye\x03\x9b")["id"], outcome="delivered")
    assert app.bodies() == ["hi [201~\nbye"]
    pasted = app.input().removeprefix("\x1b[200~").removesuffix("\x1b[201~\r")
    assert pasted.replace("\r", "").isprintable()


def test_r30_an_idle_team_costs_no_turns_and_no_calls_per_agent(new_hub):
    hub = new_hub.start("fast_clock")
    agents = [hub.agent(f"idle{number}") for number in range(20)]
    hub.set("timing.monitor_interval_seconds", 0.2)
    settled = hub.metric("backline_sweeps_total") + 8  # Past the second in which each last drew.
    eventually(lambda: hub.metric("backline_sweeps_total") > settled)
    before = {name: hub.metric(f"backline_{name}_total") for name in ("sweeps", "tmux_commands")}
    began = hub.agent("clock", inbox_only=True).tell("expires in a day", expires=86000)
    os.kill(hub.processes["hub"].pid, signal.SIGUSR1)
    hub.set("timing.monitor_interval_seconds", 60)
    hub.until(began, outcome="expired", within=60)
    sweeps, calls = (hub.metric(f"backline_{name}_total") - count for name, count in before.items())
    assert sweeps > 100
    assert calls <= sweeps + 20
    assert [agent.input() for agent in agents] == [""] * 20


def test_a_key_among_our_text_leaves_the_box_alone(hub):
    app = hub.agent(key_on_paste="x")
    assert "left alone" in hub.until(app.tell("hello"), outcome="uncertain")["detail"]
    assert app.input().endswith("\x1b[201~")
    assert "hello x" in app.screen()


def test_a_persons_key_holds_delivery_for_two_seconds(hub):
    app = hub.agent()
    with attached(app) as press:
        app.until(condition="ready")
        press("\x15")  # It leaves the box empty.
        eventually(app.input)
        sent = app.send("hello")
        hub.until(sent["id"], outcome="delivered")
    assert app.events("paste")[0]["at"] - app.events("input")[0]["at"] > 1.9


def test_an_unknown_screen_holds_messages(hub):
    app = hub.agent()
    app.script(foreign_screen=True)
    app.until(state="unknown")
    sent = app.send("hello")
    assert sent["condition"] == "unknown"
    after_more_looks(hub, 3)
    assert app.input() == ""
    app.script(foreign_screen=False)
    hub.until(sent["id"], outcome="delivered")


def test_a_shell_is_shown_messages_and_runs_none(hub):
    ops = hub.agent("ops", runtime="shell")
    ops.type("echo my draft")
    ops.until(condition="human_typing")
    sent = ops.tell("touch one\n$(touch two) `touch three`; touch four")
    ops.press("C-u")
    hub.until(sent, outcome="shown")
    ops.type("echo done-$((1+1)); cat\r")
    ops.until(state="busy")
    assert "done-2" in eventually(lambda: "done-2" in ops.screen() and ops.screen())
    assert "$(touch two)" in ops.screen()
    assert list(ops.folder.iterdir()) == []


def test_setting_the_clock_back_does_not_make_an_old_key_hold_delivery(new_hub):
    with closing(Clock(new_hub)) as clock:
        app = new_hub.start(Clock.PLANT).agent()
        with attached(app) as press:
            press("\x15")
            eventually(app.input)
            clock.step(-3600)
            app.deliver("hello")
