import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.waiting import eventually


def test_repeats_are_dropped_by_key_and_by_waiting_text(hub):
    app, web = hub.agent(inbox_only=True), hub.agent("web", inbox_only=True)
    first = app.send("hello", key="a")
    for repeat in (app.send("hello", key="a"), app.send("hello\r\n", key="b"), app.send("hello")):
        assert (repeat["id"], repeat["outcome"]) == (first["id"], "already_queued")
    assert hub.json("tell", "app", "hello", environment={"BACKLINE_TOKEN": web.token()})["outcome"] == "stored"
    assert first["id"] in hub.refusal("tell", "app", "something else", "--key", "a")

    hub.run("inbox", "--agent", "app", "--ack")
    assert app.send("hello", key="b")["id"] == first["id"]
    assert app.send("hello")["outcome"] == "stored"


def test_order_holds_per_sender_under_load(hub):
    hub.set("budget.turns_per_hour", 1000)
    app = hub.agent()
    senders = {name: hub.agent(name, inbox_only=True).token() for name in ("a", "b", "c", "d")}

    def send_all(name):
        choose = random.Random(name)
        for number in range(30):
            urgent = choose.random() < 0.3
            body = {"to": "app", "text": f"{name}{'!' * urgent} {number}", "priority": urgent}
            hub.api.post(
                "/api/messages", json=body, headers={"Authorization": f"Bearer {senders[name]}"}
            ).raise_for_status()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send_all, senders))
    app.until(waiting=0, within=90)
    arrived = [body.split() for body in app.bodies()]
    assert len(arrived) == len(set(app.bodies())) == 120
    for lane in {lane for lane, _ in arrived}:
        numbers = [int(number) for each, number in arrived if each == lane]
        assert numbers == sorted(numbers)


def test_cancel_and_acknowledge_take_an_offer_back(hub):
    app = hub.agent()
    app.hold()
    cancelled, read, kept = (app.tell(text) for text in ("cancelled", "read", "kept"))
    assert [line.split()[0] for line in hub.run("queue").stdout.splitlines()[1:]] == [cancelled, read, kept]
    assert hub.json("queue", "cancel", cancelled.upper())["items"][0]["outcome"] == "cancelled"
    as_app = {"BACKLINE_AGENT": "app", "BACKLINE_TOKEN": app.token()}
    assert f"id:{read}] read" in hub.run("inbox", environment=as_app).stdout
    hub.run("inbox", "ack", read, environment=as_app)
    app.release()
    hub.until(kept, outcome="delivered")
    assert app.bodies() == ["%%hold", "kept"]
    assert "already delivered" in hub.refusal("queue", "cancel", kept)


def test_a_cancel_that_races_a_delivery_tells_the_truth(hub):
    app, told = hub.agent(), {}
    for number in range(40):
        sent = app.tell(str(number))
        told[str(number)] = hub.api.post(f"/api/messages/{sent}/cancel").status_code
    app.until(waiting=0)
    assert set(told.values()) <= {200, 409}
    assert app.bodies() == [text for text, status in told.items() if status == 409]


@pytest.mark.parametrize("way", ["resend", "ack", "cancel"])
def test_the_hold_after_uncertain_is_released(hub, way):
    hub.set("timing.confirm_timeout_seconds", 1)
    app = hub.agent(drop_enter=True)
    first = app.tell("first")
    hub.until(first, outcome="uncertain")
    second = app.tell("second", expires=3)
    clock = hub.agent("clock", inbox_only=True)
    hub.until(clock.tell("tick", expires=3.1), outcome="expired")
    assert hub.message(second)["outcome"] == "held"

    app.press("C-u")
    app.script(drop_enter=False)
    hub.run(*(["inbox", "ack", first, "--agent", "app"] if way == "ack" else ["queue", way, first]))
    hub.until(second, outcome="delivered")
    assert app.bodies() == (["first", "second"] if way == "resend" else ["second"])
    eventually(lambda: hub.alerts() == [])


def test_expiry_tells_both_ends(hub):
    app, web = hub.agent(), hub.agent("web", inbox_only=True)
    app.hold()
    as_web = {"BACKLINE_TOKEN": web.token()}
    brief = hub.json("tell", "app", "only now", "--expires", "0.5s", environment=as_web)["id"]
    lasting = app.tell("any time")
    hub.until(brief, outcome="expired")
    (notice,) = web.inbox()
    assert notice["text"].startswith(f"[via:backline id:{notice['id']}] Expired")
    assert brief in notice["text"] and "agent_working" in notice["text"]
    app.release()
    app.until(waiting=0)
    assert hub.message(lasting)["outcome"] == "delivered"
    assert [body.split()[0] for body in app.bodies()] == ["%%hold", "any", "Expired"]


def test_the_transcript_is_evidence_when_hooks_never_come(hub):
    hub.set("timing.stale_threshold_seconds", 0.5)
    app = hub.agent(hooks=False, transcript=True)
    app.tell("one")
    assert "transcript" in hub.until(app.tell("two"), outcome="delivered")["detail"]
    assert app.bodies() == ["one", "two"]


def test_a_missing_stop_hook_does_not_leave_an_agent_busy(hub):
    hub.set("timing.stale_threshold_seconds", 1)
    app = hub.agent(hooks=["UserPromptSubmit"])
    app.deliver("one")
    app.deliver("two")
    assert app.until(state="idle")


def test_limits_and_bad_input_are_refused_and_store_nothing(hub):
    app = hub.agent(inbox_only=True)
    hub.agent("billing", inbox_only=True)
    assert "The nearest: billing" in hub.refusal("tell", "biling", "hi")
    assert "1 MiB" in hub.refusal("tell", "app", "-", input="x" * (2**20 + 1))
    assert "empty" in hub.refusal("tell", "app", " \x03\n")
    for status, body in [
        (413, b'{"to": "app", "text": "%s"}' % (b"x" * (2**20 + 1))),
        (413, b"x" * 7_000_000),
        (422, b'{"to": "%s", "text": "hi"}' % (b"a" * 46)),
        (422, b'{"to": "app"}'),
        (422, b'{"to": "app", "text": "\\ud800"}'),
        (422, b'{"to": "app", "text": "hi", "expires": NaN}'),
        (422, b"[" * 5000),
        (422, b"[]"),
        (422, b"\xff"),
    ]:
        response = hub.api.post("/api/messages", content=body)
        assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert app.inbox() == []

    hub.set("messages.max_queue_depth", 2)
    largest = '"' * 2**20
    app.tell(largest)
    app.tell("two")
    assert hub.api.post("/api/messages", json={"to": "APP ", "text": "three"}).status_code == 429
    assert app.inbox()[0]["text"].endswith(largest)


def test_lists_are_paged(hub):
    app = hub.agent(inbox_only=True)
    hub.agent("web", inbox_only=True)
    sent = [app.tell(str(number), priority=number >= 3) for number in range(5)]

    def collect(path, field="id"):
        found, query = [], {"limit": 1}
        while True:
            page = hub.api.get(path, params=query).json()
            found += [item[field] for item in page["items"]]
            if not page["next"]:
                return found
            query["after"] = page["next"]

    assert collect("/api/messages") == sent
    assert collect("/api/agents/app/inbox") == sent[3:] + sent[:3]
    assert collect("/api/agents", "name") == ["app", "web"]
    assert hub.api.get("/api/messages?after=x").status_code == 422


def test_a_message_may_have_dashes(hub):
    app = hub.agent(inbox_only=True)
    hub.run("tell", "app", "- first item\n- second")
    hub.run("tell", "app", "try", "ls", "-h")
    assert "no option --prority" in hub.refusal("tell", "app", "--prority", "hello")
    assert [item["text"].split("] ")[1] for item in app.inbox()] == ["- first item\n- second", "try ls -h"]


def test_only_finished_messages_are_pruned(hub):
    app, box = hub.agent(), hub.agent("box", inbox_only=True)
    waiting, finished = box.tell("kept"), app.deliver("old")
    hub.set("retention.days", 1e-9)
    eventually(lambda: hub.api.get(f"/api/messages/{finished}").status_code == 404)
    assert [item["id"] for item in box.inbox()] == [waiting]


def test_a_text_that_exactly_fills_a_row_of_the_box_is_submitted(hub):
    app = hub.agent()
    row = int(app.tmux("display-message", "-p", "#{pane_width}")) - 4
    text = "x" * (row - len("[via:backline from:owner id:0123456789] "))
    app.deliver(text)
    assert app.bodies() == [text]
