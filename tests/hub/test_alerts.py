"""Alerts, from an agent's turn to a desktop, a webhook and Apprise."""

import itertools
import json
import random
from contextlib import closing

import pytest

from tests.conftest import scratch_hub
from tests.hub.test_mcp import over_http, session
from tests.support.bots import new_bot
from tests.support.person import attached
from tests.support.receiver import Receiver, is_signed_with
from tests.support.waiting import eventually

NUMBERS = itertools.count()
CHANGED = ("notify.needs", "notify.all", "push.webhook.secret", "timing.desk_seconds", "bots.idle_seconds")


@pytest.fixture(scope="module")
def running(new_module_hub):
    return new_module_hub.with_a_desktop().start()


@pytest.fixture
def receiver():
    with closing(Receiver()) as receiver:
        yield receiver


@pytest.fixture
def team(running, receiver):
    """The shared hub, with the webhook on and storms off."""
    running.set("push.webhook.url", receiver.url)
    running.set("timing.storm_seconds", 0)
    yield running
    for key in (*CHANGED, "push.webhook.url"):
        running.set(key, None)
    for secret in ("push.webhook", "APPRISE_URLS"):
        running.call("PUT", f"/api/secrets/{secret}")
    (running.root / "desktop.down").unlink(missing_ok=True)
    eventually(lambda: all(post["state"] != "waiting" for each in running.notices() for post in each["channels"]))


def new_agent(hub, **options):
    return hub.agent(f"app{next(NUMBERS)}", **options)


def call_as(agent, method, path, **body):
    headers = {"Authorization": f"Bearer {agent.token()}"}
    return agent.hub.api.request(method, path, json=body or None, headers=headers)


def note(hub, text):
    """From a new agent, as each may send one a minute."""
    agent = new_agent(hub, inbox_only=True)
    return call_as(agent, "POST", "/api/notify", text=text, reason="needs_you").json()["id"]


def shown(agent):
    return [(title, text) for title, text in agent.hub.desktop() if title.startswith(f"{agent.name} ")]


def states(agent):
    return [(each["kind"], each["state"]) for each in agent.hub.notices() if each["agent_id"] == agent.started["id"]]


def timeline(agent):
    return agent.hub.call("GET", f"/api/agents/{agent.name}/timeline")["items"]


def posts(hub, notice_id):
    (notice,) = [each for each in hub.notices() if each["id"] == notice_id]
    return {post["channel"]: post for post in notice["channels"]}


def faults(hub):
    return {check["name"]: check for check in hub.call("GET", "/api/doctor")["items"] if not check["ok"]}


def test_an_ask_a_settle_a_limit_and_a_death_each_alert_once(team, receiver):
    team.run("secrets", "set", "push.webhook", input="DeadBeef\n")
    app = new_agent(team)
    app.deliver("%%ask make %%say Héllo <b>\nand more")
    eventually(lambda: shown(app))
    assert f"{app.name} waits with a permission" in team.run("alerts").stdout
    team.run("agent", "approve", app.name)
    eventually(lambda: len(shown(app)) == 2)
    app.deliver("%%fail Claude AI usage limit reached\nTry later")
    app.until(state="blocked")
    eventually(lambda: len(shown(app)) == 3)
    app.tmux("kill-pane")
    eventually(lambda: len(receiver.requests) == len(shown(app)) == 4)

    assert [title.removeprefix(app.name) for title, _ in shown(app)] == [
        " is asking", " is done", " hit a limit", " has ended",
    ]  # fmt: skip
    ask, done, limit, dead = receiver.bodies()
    about = {"thread": app.started["id"], "title": app.name}
    assert [*done] == ["event", "kind", "thread", "state", "reason", "title", "text"]
    assert done == about | {
        "event": "turn.ended",
        "kind": "done",
        "state": "completed",
        "reason": "",
        "text": "Héllo <b>",
    }
    assert limit == done | {
        "kind": "fail",
        "state": "failed",
        "reason": "limit",
        "text": "Claude AI usage limit reached",
    }
    assert ask == about | {"event": "ask", "kind": "ask", "state": "running", "reason": "", "text": ask["text"]}
    assert "make" in ask["text"] and (dead["event"], dead["state"]) == ("note", "idle") and "has ended" in dead["text"]
    assert all(is_signed_with(request, "deadbeef") for request in receiver.requests)

    told = call_as(app, "GET", f"/api/told?key=turn-{app.started['id']}").json()["matches"]
    assert (told[1]["text"], told[1]["channel"], told[1]["bot"]) == (f"{app.name}: Héllo <b>", "alert", app.name)
    (asked,) = call_as(app, "GET", f"/api/told?key=ask-{app.started['id']}").json()["matches"]
    assert "make" not in asked["text"] and call_as(app, "GET", "/api/alerts/history").status_code == 403


def test_messages_in_a_row_settle_once_and_a_stop_is_quiet(team, receiver):
    app = new_agent(team)
    app.hold()
    team.run("agent", "interrupt", app.name)
    app.until(state="idle")
    app.hold()
    for word in ("one", "two", "three"):
        app.tell(f"%%say {word}")
    app.release()
    eventually(lambda: "three" in receiver.texts())
    assert receiver.texts() == ["three"]


def test_work_settles_when_the_message_that_it_waited_for_is_cancelled(team, receiver):
    app = new_agent(team)
    app.deliver("%%hold %%say finished")
    app.until(state="busy")
    queued = app.tell("never mind")
    team.run("agent", "pause", app.name)
    app.release()
    eventually(lambda: "finished" in [each["text"] for each in timeline(app)])
    assert states(app) == []
    team.run("queue", "cancel", queued)
    eventually(lambda: shown(app) == [(f"{app.name} is done", "finished")])


def test_a_turn_with_no_reply_alerts_unless_the_person_stopped_it(team, receiver):
    app = new_agent(team)
    app.deliver("%%ask make")
    eventually(lambda: shown(app))
    team.run("agent", "deny", app.name)
    app.deliver("%%mute hook")
    eventually(lambda: len(shown(app)) == 2)
    app.deliver("%%hold %%mute dropped")
    app.until(state="busy")
    app.release()
    eventually(lambda: app.inspect() and len(shown(app)) == len(receiver.requests) == 3, within=60)
    assert [title.removeprefix(app.name) for title, _ in shown(app)] == [" is asking", " is done", " broke off"]
    assert [receiver.bodies()[2][field] for field in ("kind", "state", "reason")] == ["fail", *["interrupted"] * 2]


def test_a_bot_that_goes_to_sleep_alerts_nobody(team, receiver):
    app, bot = new_agent(team, inbox_only=True), new_bot(team, "miso")
    team.set("bots.idle_seconds", 0.3)
    sent = call_as(app, "POST", "/api/messages", to="miso", text="hello").json()["id"]
    team.until(sent, within=60, outcome="delivered")
    bot.until(state="offline")
    assert bot.turn("%%say for you") == "for you"
    bot.until(state="offline")
    note(team, "the last")
    eventually(lambda: receiver.texts() == ["for you", "the last"])


def test_agents_that_work_together_alert_nobody(team, receiver):
    app, web = new_agent(team), new_agent(team)
    for number in range(5):
        assert call_as(app, "POST", "/api/messages", to=web.name, text=f"step {number}").is_success
    call_as(app, "POST", "/api/messages", to=web.name, text="%%fail broken")
    call_as(web, "POST", "/api/messages", to=app.name, text="%%fail no disk")
    eventually(lambda: len(receiver.requests) == 2)
    assert {(body["kind"], body["reason"]) for body in receiver.bodies()} == {("fail", "error")}
    assert states(app) == states(web) == [("fail", "quiet")]
    assert not call_as(app, "GET", f"/api/told?key=turn-{app.started['id']}").json()["told"]


def test_notify_person_keeps_its_rules(team, receiver):
    app = new_agent(team)
    app.hold()
    team.call("PUT", "/api/tools", agent=app.name, sets=["notify"])

    async def act(client):
        reasons = ["needs_you", "Needs you", "digest", "soon", "done", "done"]
        return [await client.call_tool("notify_person", {"text": f"about {why}", "reason": why}) for why in reasons]

    results = session(over_http(team, app.token()), act)
    assert [result.is_error for result in results] == [False, True, True, True, False, True]
    assert "once a turn" in results[1].content[0].text and "routine" in results[2].content[0].text
    app.release()
    app.until(state="idle")
    team.set("notify.needs", False)
    app.deliver("%%run backline notify person --reason needs_you unheard %%say the last")
    eventually(lambda: receiver.texts() == ["about needs_you", "about done", "the last"])
    assert "turned this kind of alert off" in app.events("ran")[0]["output"]
    assert "Only an agent" in team.refusal("notify", "person", "--reason", "done", "hello")


def test_a_desk_holds_alerts_and_an_open_ask_follows_the_person(team, receiver):
    app, other = new_agent(team), new_agent(team)
    team.set("timing.desk_seconds", 3600)
    with attached(app, through_the_hub=False):
        app.deliver("%%say watched")
        eventually(lambda: states(app) == [("done", "seen")])
        other.deliver("%%say elsewhere")
        eventually(lambda: "elsewhere" in receiver.texts())
        app.deliver("%%run backline notify person --reason needs_you a note %%ask first;second")
        eventually(lambda: ("ask", "held") in states(app))
        app.press("1")
        eventually(lambda: "second" in receiver.texts()[-1] and states(app)[-1] == ("ask", "held"))
        eventually(lambda: "watched" in receiver.texts() and shown(other) and shown(app))
        assert shown(app) == [(f"{app.name} says", "a note")]
    eventually(lambda: len(shown(app)) == 2, within=60)
    assert "second" in shown(app)[1][1]
    eventually(lambda: states(app)[2][1] in ("over", "seen") and states(app)[-1] == ("ask", "sent"))


def test_a_client_with_no_recent_key_is_not_a_desk(team):
    app = new_agent(team)
    team.set("timing.desk_seconds", 4)
    with attached(app, through_the_hub=False):
        app.deliver("%%ask deploy")
        eventually(lambda: shown(app))


def test_a_storm_becomes_one_summary(team, receiver):
    agents = [new_agent(team, inbox_only=True) for _ in range(20)]
    team.set("timing.storm_seconds", 3600)
    before = len(team.desktop())
    for agent in agents:
        call_as(agent, "POST", "/api/notify", text=f"help {agent.name}", reason="needs_you")
    singly = sum(states(agent) == [("note", "sent")] for agent in agents)  # Earlier tests' alerts count too.
    eventually(lambda: len(receiver.requests) == 20)
    team.set("timing.storm_seconds", 0.1)
    eventually(lambda: len(team.desktop()) == before + singly + 1)
    title, text = team.desktop()[-1]
    assert singly <= 4 and title == f"{20 - singly} more alerts" and f"help {agents[singly].name}" in text
    assert states(agents[-1]) == [("note", "summarised")]


@pytest.mark.parametrize("secret", ["abc", "0xdeadbeef", " clé secrète\n", "AB" * 32])
def test_the_webhook_is_signed_by_the_rule_for_keys(team, receiver, tmp_path, secret):
    (tmp_path / "key").write_text(secret)
    team.set("push.webhook.secret", str(tmp_path / "key"))
    note(team, "signed")
    (request,) = eventually(lambda: receiver.requests)
    assert is_signed_with(request, secret) and not is_signed_with(request, "other")


def test_the_webhook_is_never_unsigned_in_place_of_signed(team, receiver, tmp_path):
    note(team, "no secret")
    (request,) = eventually(lambda: receiver.requests)
    assert "X-Backplane-Signature" not in request.headers and "X-Backplane-Timestamp" not in request.headers

    def failure():
        (webhook,) = [each for each in team.call("POST", "/api/notify/test")["items"] if each["channel"] == "webhook"]
        assert webhook["state"] == "failed"
        return webhook["detail"]

    default = team.home / "secrets" / "push.webhook"
    default.write_text(" \n")
    assert "holds no key" in failure()
    default.unlink()
    default.mkdir()
    assert "cannot be read" in failure()
    default.rmdir()
    team.set("push.webhook.secret", str(tmp_path / "absent"))
    waiting = note(team, "kept for later")
    assert "cannot be read" in eventually(lambda: posts(team, waiting)["webhook"]["detail"])
    assert "alerts by webhook" in faults(team) and receiver.tries == 1

    team.run("secrets", "set", "push.webhook", input="mended")
    team.set("push.webhook.secret", None)
    eventually(lambda: receiver.texts() == ["no secret", "kept for later"])
    assert is_signed_with(receiver.requests[1], "mended")


def test_no_alert_repeats_a_token(team, receiver):
    note(team, f"env: {new_agent(team, inbox_only=True).token()}")
    eventually(lambda: receiver.texts() == ["env: ***"])


def test_a_key_that_is_no_text_stops_only_the_webhook(new_hub):
    hub = new_hub.with_a_desktop().start()
    hub.kill()
    (hub.home / "secrets" / "push.webhook").write_bytes(b"\xff\xfe" * 16)
    note(hub.start(), "still here")
    eventually(hub.desktop)


def test_addresses_that_would_not_work_or_would_leak_are_refused(team):
    for address in ("ftp://host/x", "host/x", "http://", "http://host:port/", "https://me:pw@host/"):
        assert team.api.put("/api/settings/push.webhook.url", json={"value": address}).status_code == 422
    said = team.refusal("config", "set", "push.webhook.secret", "deadbeef")
    assert "backline secrets set push.webhook" in said and "deadbeef" not in said
    assert team.json("config", "set", "push.webhook.url", "")["value"] == ""


def test_a_channel_that_is_down_delays_no_other_and_catches_up_in_order(team, receiver):
    with closing(Receiver()) as up, closing(Receiver()) as down:
        down.status = 503
        receiver.answering.clear()
        (team.root / "desktop.down").touch()
        team.run("secrets", "set", "APPRISE_URLS", input=f"json://{down.address}/s3cret, json://{up.address}/s3cret")
        ids = [note(team, text) for text in ("one", "two", "three")]
        eventually(lambda: [body["message"] for body in up.bodies()] == ["one", "two", "three"], within=60)
        eventually(lambda: sum(bool(post["detail"]) for post in posts(team, ids[0]).values()) >= 2)
        assert receiver.requests == down.requests == []
        assert any(name.startswith("alerts by apprise json-") for name in faults(team))

        down.status = 200
        receiver.answering.set()
        (team.root / "desktop.down").unlink()
        team.set("notify.all", False)  # Any change of a setting brings the retries forward.
        eventually(lambda: [post["state"] for post in posts(team, ids[-1]).values()] == ["sent"] * 4, within=60)
        assert [body["message"] for body in down.bodies()] == ["one", "two", "three"] and len(up.requests) == 3
        assert (
            [*dict.fromkeys(receiver.texts())] == [text for _, text in team.desktop()[-3:]] == ["one", "two", "three"]
        )
    assert "s3cret" not in team.logs() + json.dumps(team.notices())


def test_a_notice_that_the_webhook_refuses_blocks_no_other(team, receiver):
    receiver.status = 413
    refused = note(team, "too much")
    eventually(lambda: posts(team, refused)["webhook"]["state"] == "failed")
    receiver.status = 200
    note(team, "next")
    eventually(lambda: receiver.texts() == ["next"])
    assert "webhook: failed (The webhook answered 413.)" in team.run("alerts").stdout


def test_notify_test_says_what_each_channel_did(team, receiver):
    tried = {post["channel"]: post["state"] for post in team.json("notify", "test")["items"]}
    assert tried == {"telegram": "off", "desktop": "sent", "apprise": "off", "webhook": "sent"}
    assert ("Backline test", *receiver.texts()) in team.desktop()
    receiver.status = 500
    team.run("secrets", "set", "APPRISE_URLS", input="nosuch://token")
    failed = team.run("notify", "test", check=False)
    assert failed.returncode == 1 and "answered 500" in failed.stdout and "cannot use this URL" in failed.stdout


def test_agents_check_and_mark_what_was_told(team):
    app, web = new_agent(team, inbox_only=True), new_agent(team, inbox_only=True)
    as_app, as_web = ({"BACKLINE_TOKEN": agent.token()} for agent in (app, web))
    text = "The ACME invoice, number 42, is due on Friday at noon. " + "More. " * 60
    marked = team.json("told", "mark", text, "--channel", "Digest", environment=as_app)
    assert marked == {"key": "the-acme-invoice-number-42-is-due-on"}
    (match,) = team.json("told", "check", "acme invoice due friday?", environment=as_web)["matches"]
    assert (match["bot"], match["channel"], len(match["text"])) == (app.name, "digest", 280) and match["ago"] >= 0

    def is_told(query):
        return call_as(web, "GET", f"/api/told?{query}").json()["told"]

    assert is_told("key=THE ACME invoice number 42 is due on") and not is_told("text=acme picnic moved indoors")
    assert not is_told("text=acme invoice&days=0.000000001")
    assert [call_as(web, "GET", f"/api/told?{query}").status_code for query in ("", "key=a&days=31")] == [422, 422]


def test_killing_notify_at_random_loses_none_of_500_alerts(database, receiver):
    with scratch_hub(apart=True, database=database) as hub:
        hub.with_a_desktop().start()
        for key, value in {"push.webhook.url": receiver.url, "notify.all": True, "timing.storm_seconds": 0}.items():
            hub.set(key, value)
        agents, chance, kills = [hub.agent(f"app{number}") for number in range(4)], random.Random(500), 5
        texts = [f"reply {number}" for number in range(500)]
        for batch in range(kills):
            for number in range(batch * 100, batch * 100 + 100):
                agents[number % 4].tell(f"%%say {texts[number]}")
            enough = batch * 100 + chance.randrange(1, 90)
            eventually(lambda enough=enough: len(set(receiver.texts())) >= enough, within=120)
            hub.kill("notify")
            hub.start_part("notify")

        def on_the_desktop():
            return [text for _, text in hub.desktop()]

        eventually(lambda: set(receiver.texts()) == set(on_the_desktop()) == set(texts), within=200, every=0.2)
        eventually(hub.is_healthy, within=60)
        assert sorted(notice["text"] for notice in hub.notices()) == sorted(texts)
        # Only one that was on its way at a kill can be repeated.
        assert max(len(receiver.requests), len(on_the_desktop())) <= 500 + kills
