import json
import subprocess
from datetime import date

from tests.support.hooks import has_run, until_heard
from tests.support.hub import BACKLINE
from tests.support.waiting import eventually


def entries(hub, name="app", **query):
    page = hub.api.get(f"/api/agents/{name}/timeline", params=query).raise_for_status().json()
    return [(entry["kind"], entry["text"].rpartition("] ")[2].strip()) for entry in page["items"]]


def test_the_log_has_each_turn_in_order_and_can_be_searched(hub):
    app = hub.agent()
    app.deliver("%%run true %%say Die STRASSE ist Ärger")
    eventually(lambda: len(entries(hub)) == 3)
    until_heard(app, "Stop")
    hub.kill()
    app.type("typed while the hub was away\r")
    eventually(lambda: has_run(app, "Stop") == 2)
    hub.start()
    eventually(lambda: len(entries(hub)) == 5)
    assert entries(hub) == [
        ("prompt", "%%run true %%say Die STRASSE ist Ärger"),
        ("tool", "Bash: true"),
        ("reply", "Die STRASSE ist Ärger"),
        ("prompt", "typed while the hub was away"),
        ("reply", "ok"),
    ]
    assert [kind for kind, _ in entries(hub, search="ärger straße")] == ["prompt", "reply"]
    assert entries(hub, search="%", kind="reply") == []
    assert hub.run("agent", "log", "app", "--kind", "No reply").stdout == "No entry matches.\n"
    assert [line.split()[2] for line in hub.run("agent", "log", "app", "-n", "2").stdout.splitlines()] == [
        "prompt",
        "reply",
    ]
    first = hub.call("GET", "/api/agents/app/timeline?limit=4")
    assert entries(hub, after=first["next"]) == [("reply", "ok")]
    assert "typed while the hub" in hub.run("agent", "peek", "app").stdout

    other = {"BACKLINE_TOKEN": hub.agent("other", inbox_only=True).token()}
    for verb in ("log", "peek"):
        assert "Only app" in hub.refusal("agent", verb, "app", environment=other)
        hub.run("agent", verb, "app", environment={"BACKLINE_TOKEN": app.token()})

    hub.set("retention.days", 1e-9)
    eventually(lambda: entries(hub) == [])


def test_a_transcript_line_that_cannot_be_read_stops_no_delivery_or_count(hub):
    app = hub.agent(transcript=True)
    app.deliver("one")
    transcript = eventually(lambda: list((hub.root / "user" / ".claude").rglob("*.jsonl")))[0]
    with transcript.open("a") as file:
        print(json.dumps({"message": {"id": "x", "model": "m", "usage": {"input_tokens": "many"}}}), file=file)
    app.deliver("two")
    eventually(lambda: "was not read" in hub.logs())
    assert hub.run("tell", "app", "--wait", "%%say three").stdout == "three\n"
    eventually(lambda: sum(day["input"] for day in hub.call("GET", "/api/usage")["items"]) == 30)


def test_following_the_log(hub):
    app = hub.agent()
    app.deliver("%%say before")
    command = [BACKLINE, "agent", "log", "app", "-f", "--json", "--kind", "reply"]
    with subprocess.Popen(command, env=hub.environment, stdout=subprocess.PIPE) as following:
        try:
            assert json.loads(following.stdout.readline())["text"] == "before"
            until_heard(app, "Stop")
            hub.kill()
            hub.start()
            app.deliver("%%say after")
            assert json.loads(following.stdout.readline())["text"] == "after"
        finally:
            following.kill()


def test_tokens_are_counted_once_also_across_a_resume(hub):
    app, began = hub.agent(transcript=True), str(date.today())

    def used():
        days = hub.call("GET", "/api/usage?agent=app")["items"]
        assert all(day["day"] >= began for day in days)
        return [sum(day[kind] for day in days) for kind in ("input", "cached", "output")]

    app.deliver("one")
    app.deliver("two")
    eventually(lambda: used() == [20, 200, 6])
    hub.run("agent", "restart", "app")
    hub.run("tell", "app", "--wait", "three")
    hub.run("agent", "stop", "app")
    assert used() == [30, 300, 9]
    assert hub.run("usage").stdout.splitlines()[-1].split() == ["total", "30", "300", "9"]
