"""Agents that only answer each other are stopped, and those that work are not."""

import subprocess

from tests.support.hub import BACKLINE
from tests.support.waiting import eventually

BOUND = 4


def held(hub):
    return [each for each in hub.call("GET", "/api/messages")["items"] if each["condition"] == "hop_limit"]


def send_as(hub, token, to, text):
    return hub.api.post(
        "/api/messages", json={"to": to, "text": text}, headers={"Authorization": f"Bearer {token}"}
    ).json()


def test_r21_a_ring_that_always_replies_stops_at_the_bound_until_the_person_releases_it(hub):
    hub.set("messages.max_hops", BOUND)
    ring = [hub.agent(name, each_turn=f"{BACKLINE} tell {to} again") for name, to in ("ab", "bc", "ca")]
    ring[0].tell("start")
    (last,) = eventually(lambda: held(hub), 90)
    sender = next(agent for agent in ring if agent.name == last["sender"])
    ran = eventually(lambda: [run for run in sender.events("ran") if last["id"] in run["output"]])
    assert ran[0]["status"] == 0 and "held" in ran[0]["output"] and "Do not send it again" in ran[0]["output"]
    assert last["outcome"] == "held" and sum(len(agent.submitted()) for agent in ring) > BOUND
    assert all(agent.inbox() == [] for agent in ring)
    (alert,) = eventually(hub.alerts)
    assert f"backline queue release {last['id']}" in alert["text"]
    as_sender = {"BACKLINE_TOKEN": sender.token()}
    assert "Only the owner" in hub.refusal("queue", "release", last["id"], environment=as_sender)
    assert "hop bound" in hub.refusal("queue", "resend", last["id"], environment=as_sender)

    hub.run("queue", "release", last["id"])
    hub.until(last["id"], outcome="delivered")
    (again,) = eventually(lambda: held(hub), 90)
    hub.run("queue", "cancel", again["id"])
    eventually(lambda: not hub.alerts())


def test_the_count_is_exact_and_many_answers_to_one_message_are_one_hop(hub):
    hub.set("messages.max_hops", BOUND)
    agents = {name: hub.agent(name, inbox_only=True) for name in "abcdef"}
    tokens = {name: agent.token() for name, agent in agents.items()}

    def pass_on(sender, to, text):
        receipt = send_as(hub, tokens[sender], to, text)
        if receipt["outcome"] == "stored":
            hub.call("POST", f"/api/agents/{to}/inbox/ack", ids=[receipt["id"]])
        return receipt["outcome"]

    assert {pass_on("a", name, "a question") for name in "bcdef"} == {"stored"}
    assert {pass_on(name, "a", "an answer") for name in "bcdef"} == {"stored"}
    assert [pass_on(*pair, "more") for pair in ("ab", "ba", "ab")] == ["stored", "stored", "held"]
    assert pass_on("a", "b", "more") == "held" and len(held(hub)) == 1
    hub.call("POST", "/api/agents/a/inbox/ack", ids=[agents["a"].tell("from the person")])
    assert pass_on("a", "b", "more") == "stored"


def test_a_turn_that_changes_a_file_starts_again(hub):
    hub.set("messages.max_hops", 1)
    app, other = hub.agent(), hub.agent("other", inbox_only=True)
    as_app, as_other = app.token(), other.token()
    git = ["git", "-C", app.folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    (app.folder / "tracked").write_text("")
    for words in (["init"], ["add", "tracked"], ["commit", "-m", "first"]):
        subprocess.run([*git, *words], check=True, capture_output=True, env=hub.environment)

    def turn(text):
        message_id = send_as(hub, as_other, "app", text)["id"]
        assert hub.call("GET", f"/api/messages/{message_id}/reply?wait=60")["reply"] == "ok"

    def may_answer():
        return send_as(hub, as_app, "other", "an answer")["outcome"] != "held"

    turn("talk")
    assert not may_answer()
    turn("%%edit notes.txt")
    assert may_answer()
    hub.run("inbox", "--agent", "other", "--ack")
    hub.call("POST", "/api/agents/other/inbox/ack", ids=[other.tell("from the person")])
    turn("talk again")
    assert not may_answer()
    app.type("typed by the person\r")
    eventually(may_answer)
    hub.run("queue", "cancel", other.inbox()[0]["id"])
    turn("%%run echo change > tracked")
    eventually(may_answer)
