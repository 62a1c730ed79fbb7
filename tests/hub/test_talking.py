"""Steering, waiting for a reply, groups, pausing and interrupting."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.waiting import eventually


def printed(agent):
    outputs = [json.loads(hook["printed"]) for hook in agent.events("hook") if hook["printed"]]
    return [output["hookSpecificOutput"]["additionalContext"] for output in outputs]


def test_a_steer_joins_the_running_turn_once_or_is_dropped(hub):
    app = hub.agent()
    idle = hub.run("tell", "app", "--steer", "too early", check=False)
    assert idle.returncode == 1 and "not taken" in idle.stdout

    app.hold()
    app.type("a draft")
    steer = hub.json("tell", "app", "--steer", "--key", "k", "left 日本")
    assert steer["outcome"] == "offered" and app.inbox() == []
    assert app.send("left 日本", steer=True, key="k")["id"] == steer["id"]
    hub.kill()
    hub.start()
    calls = itertools.count(1)
    # A hook gives up on a hub that is slow, and leaves the steer to the next.
    eventually(lambda: app.script(tool_calls=next(calls)) or printed(app), within=60)
    hub.until(steer["id"], outcome="handed_off")
    app.script(tool_calls=next(calls))
    assert printed(app) == [f"[via:backline from:owner id:{steer['id']}] left 日本"]

    late = app.tell("too late", steer=True)
    app.release()
    hub.until(late, outcome="not_taken")
    app.press("C-u")
    app.hold()
    app.script(tool_calls=next(calls))
    unfinished = app.tell("stopped first", steer=True)
    hub.run("agent", "stop", "app")
    assert hub.message(unfinished)["outcome"] == "cancelled"
    assert app.send("nobody there", steer=True)["outcome"] == "not_taken"
    assert len(printed(app)) == 1 and app.bodies() == ["%%hold", "%%hold"]
    assert "never queued" in hub.refusal("tell", "app", "--steer", "--priority", "x")
    assert "8,000" in hub.refusal("tell", "app", "--steer", "x" * 8001)


def test_wait_prints_the_reply_to_that_very_message(hub):
    app = hub.agent()
    app.hold()
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(hub.run, "tell", "app", "--wait", f"%%say reply\n{number}") for number in range(3)]
        app.until(waiting=3, within=60)
        app.release()
    assert [wait.result().stdout for wait in waits] == [f"reply\n{number}\n" for number in range(3)]

    app.hold()
    words = ("tell", "app", "--wait", "%%say at last", "--key", "k")
    assert "--key k" in hub.refusal(*words, "--timeout", "0.2s")
    app.release()
    assert hub.json(*words)["reply"] == "at last"
    assert "usage limit" in hub.refusal("tell", "app", "--wait", "%%fail You've hit your usage limit")


def test_a_turn_that_is_cut_short_has_no_reply_and_borrows_none(hub):
    app = hub.agent()
    cut, after = app.deliver("%%hold"), app.tell("%%say for the second")
    app.until(state="busy")
    app.press("Escape")
    assert hub.call("GET", f"/api/messages/{after}/reply?wait=60")["reply"] == "for the second"
    reply = hub.call("GET", f"/api/messages/{cut}/reply?wait=60")
    assert reply["reply"] is None and "no reply" in reply["why_not"]
    stranger = {"Authorization": f"Bearer {hub.agent('other', inbox_only=True).token()}"}
    assert hub.api.get(f"/api/messages/{after}/reply", headers=stranger).status_code == 404


def test_a_tag_or_all_gets_a_copy_each(hub):
    api, db, web = (hub.agent(name, inbox_only=True) for name in ("api", "db", "web"))
    assert hub.json("agent", "tag", "api", "Backend,python")["tags"] == ["backend", "python"]
    hub.run("agent", "tag", "db", "backend")
    sent = hub.json("tell", "TAG:backend", "rebase", "--key", "k")["items"]
    again = hub.json("tell", "tag:backend", "rebase", "--key", "k")["items"]
    assert [(each["id"], each["outcome"]) for each in again] == [(each["id"], "already_queued") for each in sent]
    hub.run("tell", "all", "lunch", environment={"BACKLINE_TOKEN": api.token()})

    def texts():
        return [[item["text"].partition("] ")[2] for item in agent.inbox()] for agent in (api, db, web)]

    assert texts() == [["rebase"], ["rebase", "lunch"], ["lunch"]]
    hub.set("messages.max_queue_depth", 2)
    assert "wait for db" in hub.refusal("tell", "all", "one too many")
    assert "backend" in hub.refusal("tell", "tag:backen", "x")
    assert "start with a letter" in hub.refusal("agent", "tag", "db", "a:b")
    assert "Only the owner" in hub.refusal("agent", "tag", "db", "x", environment={"BACKLINE_TOKEN": db.token()})
    assert hub.json("agent", "tag", "api", "BACKEND", "--remove")["tags"] == ["python"]
    assert texts() == [["rebase"], ["rebase", "lunch"], ["lunch"]]


def test_a_pause_takes_the_offer_back_and_outlives_the_hub(hub):
    app = hub.agent()
    app.hold()
    first = app.tell("first")
    hub.run("agent", "pause", "app")
    assert app.send("urgent", priority=True)["condition"] == "paused"
    app.release()
    app.until(condition="ready")
    hub.kill()
    hub.start()
    app.until(condition="ready", paused=True, waiting=2)
    assert hub.message(first)["condition"] == "paused" and app.bodies() == ["%%hold"]
    hub.run("agent", "unpause", "app")
    hub.until(first, outcome="delivered")
    assert app.bodies() == ["%%hold", "urgent", "first"]


def test_interrupt_ends_a_turn_and_presses_nothing_otherwise(hub):
    app = hub.agent(restores_prompt=True)
    assert hub.json("agent", "interrupt", "app")["interrupted"] is False and app.input() == ""
    app.hold()
    waiting = app.tell("next")
    assert hub.run("agent", "interrupt", "app").stdout == "app: interrupted\n"
    hub.until(waiting, outcome="delivered")
    assert app.bodies() == ["%%hold", "next"]

    app.hold()
    app.type("my draft")
    eventually(lambda: "my draft" in app.screen())
    hub.run("agent", "interrupt", "app")
    assert "my draft" in app.screen()
    app.press("C-u")

    app.deliver("%%ask deploy")
    app.until(state="waiting_for_human")
    assert "nothing was pressed" in hub.refusal("agent", "interrupt", "app")
    assert app.events("answered") == []
