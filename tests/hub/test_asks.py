"""A dialog becomes an ask, and an answer reaches that dialog or none."""

from tests.support.hooks import has_run, until_heard
from tests.support.person import attached
from tests.support.waiting import eventually


def open_asks(hub):
    return hub.call("GET", "/api/asks")["items"]


def next_ask(hub, *earlier):
    known = {ask["id"] for ask in earlier}
    return eventually(lambda: [ask for ask in open_asks(hub) if ask["id"] not in known])[0]


def answers(agent):
    return [(event["command"], event["key"]) for event in agent.events("answered")]


def test_the_owner_reads_an_ask_in_full_and_answers_it(hub):
    app, command = hub.agent(), "make " + "a-long-target " * 20 + "the-end"
    app.deliver(f"%%ask {command};second;third")
    first = next_ask(hub)
    urgent = app.tell("yes", priority=True)
    shown = hub.run("asks").stdout
    assert command in shown and f"backline agent approve app --ask {first['id']}" in shown

    as_app = {"BACKLINE_TOKEN": app.token()}
    assert "Only the owner" in hub.refusal("agent", "approve", "app", environment=as_app)
    assert "Only the owner" in hub.refusal("asks", environment=as_app)
    assert answers(app) == []

    assert hub.json("agent", "approve", "app")["id"] == first["id"]
    second = next_ask(hub, first)
    assert "approved for conversation" in hub.run("agent", "approve", "APP", "--conversation").stdout
    assert hub.json("agent", "deny", "app", "--ask", next_ask(hub, second)["id"])["outcome"] == "denied"
    assert answers(app) == [(command, "1"), ("second", "2"), ("third", "\x1b")]
    hub.until(urgent, outcome="delivered")
    assert open_asks(hub) == []
    assert "not asking" in hub.refusal("agent", "approve", "app")
    log = hub.json("agent", "log", "app", "--kind", "answer")["items"]
    assert [entry["text"] for entry in log] == ["approved", "approved for conversation", "denied"]


def test_a_stale_answer_presses_nothing_even_for_a_dialog_that_looks_the_same(hub):
    app = hub.agent()
    app.deliver("%%ask deploy;deploy")
    first = next_ask(hub)
    app.press("3")
    eventually(lambda: has_run(app, "PermissionRequest") == 2)
    assert "nothing was pressed" in hub.refusal("agent", "approve", "app", "--ask", first["id"])
    second = next_ask(hub, first)
    assert second["text"] == first["text"] and answers(app) == [("deploy", "3")]

    app.press("1")
    eventually(lambda: open_asks(hub) == [])
    assert hub.call("GET", f"/api/asks/{second['id']}")["outcome"] == "at_the_terminal"
    assert "at the terminal" in hub.refusal("agent", "deny", "app", "--ask", second["id"])
    assert app.input().endswith("\r31")


def test_an_ask_outlives_the_hub_and_a_rename_but_not_its_agent(hub):
    app, web = hub.agent(), hub.agent("web", inbox_only=True)
    app.deliver("%%ask one;two")
    ask = next_ask(hub)
    until_heard(app, "PermissionRequest")
    hub.kill()
    hub.start()
    hub.run("agent", "set", "app", "--name", "shop")
    eventually(lambda: [(each["id"], each["agent"]) for each in open_asks(hub)] == [(ask["id"], "shop")])
    assert "not of web's" in hub.refusal("agent", "approve", web.name, "--ask", ask["id"])
    hub.run("agent", "approve", "shop", "--ask", ask["id"])
    last = next_ask(hub, ask)
    hub.run("agent", "stop", "shop")
    assert hub.call("GET", f"/api/asks/{last['id']}")["outcome"] == "agent_ended"
    assert answers(app) == [("one", "1")]


def test_a_person_in_the_panes_history_is_not_disturbed(hub):
    app = hub.agent()
    app.deliver("%%ask one")
    next_ask(hub)
    with attached(app):
        app.tmux("copy-mode")
        assert "nothing was pressed" in hub.refusal("agent", "approve", "app")
        assert app.tmux("display-message", "-p", "#{pane_in_mode}") == "1\n"
    assert answers(app) == []


def test_keys_that_do_not_close_the_dialog_are_not_called_an_answer(hub):
    app = hub.agent(dialog=True)
    ask = next_ask(hub)
    assert "still there" in hub.refusal("agent", "approve", "app")
    assert app.input() == "1" and open_asks(hub) == [ask]


def test_an_agent_on_a_joined_host_is_answered_and_replies(hub):
    hub.join("far")
    hub.run("profile", "set", "there", "--host", "far")
    assert hub.json("profile", "list")["items"] == []
    app = hub.agent_by_command("app", "--host", "far", "--profile", "there")
    asking = app.deliver("%%ask deploy %%say done")
    next_ask(hub)
    steer = app.tell("no tool call follows", steer=True)
    hub.run("agent", "approve", "app")
    assert hub.call("GET", f"/api/messages/{asking}/reply?wait=60")["reply"] == "done"
    hub.until(steer, outcome="not_taken")
    assert app.inspect()["conversation"] == app.events("start")[0]["session"]
