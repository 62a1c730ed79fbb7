import subprocess

from tests.support.hub import Agent
from tests.support.waiting import eventually


def test_two_folders_with_one_name_get_a_choice(hub):
    first, other = hub.agent("app", inbox_only=True), hub.folder("elsewhere/app")
    for words in (["start"], ["start", "app"], ["start", "APP", "--dir", "."]):
        refusal = hub.refusal("agent", *words, cwd=other)
        assert str(first.folder) in refusal and "agent start NAME" in refusal and "agent set app --dir" in refusal
    assert hub.json("agent", "start", "app2", "--inbox-only", cwd=other)["dir"] == str(other)
    assert hub.json("agent", "start", cwd=other)["name"] == "app2"
    assert first.inspect()["dir"] == str(first.folder)


def test_a_known_agent_keeps_its_runtime_and_starts_from_anywhere(hub):
    ops = hub.agent("ops", runtime="shell")
    assert hub.json("agent", "start", "ops")["pane"] == ops.pane
    assert "agent stop ops" in hub.refusal("agent", "start", "ops", "--runtime", "claude")
    assert hub.json("agent", "stop", "ops")["state"] == "offline"
    assert hub.alerts() == []
    assert hub.run("agent", "start", "ops").stdout == "ops: ready (shell)\n"
    assert f"new agent, in {ops.folder}" in hub.run("agent", "start", "opps", "--inbox-only", cwd=ops.folder).stdout


def test_names_that_tmux_would_confuse(hub):
    agents = [hub.agent(name) for name in ("a.b", "a_b", "a", "日本")]
    for agent in agents:
        hub.until(hub.json("tell", agent.name, f"for {agent.name}")["id"], outcome="delivered")
    assert [agent.bodies() for agent in agents] == [[f"for {agent.name}"] for agent in agents]
    assert "evidence" in hub.run("agent", "inspect", "日本").stdout


def test_a_folder_name_stays_text(hub):
    folder = hub.folder("it's $(touch pwned) #{pane_id};")
    agent = Agent(hub, hub.json("agent", "start", cwd=folder))
    agent.deliver("hello")
    assert not list(hub.root.rglob("pwned"))


def test_start_says_which_dialog_needs_the_person(hub):
    app = hub.agent(dialog=True)
    assert app.started["state"] == "waiting_for_human"
    assert "backline agent attach app" in hub.run("agent", "start", "app").stdout
    assert app.input() == ""


def test_start_says_what_is_wrong(hub):
    folder = hub.folder("app")
    assert "claude, codex, deepcode" in hub.refusal("agent", "start", "--runtime", "clod", cwd=folder)
    assert "not a folder" in hub.refusal("agent", "start", "--dir", "nowhere")
    assert "at most 45" in hub.refusal("agent", "start", "x" * 46)
    assert hub.json("agent", "list")["items"] == []
    assert "npm install -g @openai/codex" in hub.refusal("agent", "start", "--runtime", "codex", cwd=folder)
    (hub.root / "bin" / "claude").write_text("#!/bin/sh\necho no licence; exit 3\n")
    hub.sockets.add(str(hub.home / "terminal" / "tmux.sock"))
    refusal = hub.refusal("agent", "start", "--runtime", "claude", cwd=folder)
    assert "status 3" in refusal and "no licence" in refusal


def test_a_rename_keeps_everything_and_a_reused_name_inherits_nothing(hub):
    app = hub.agent()
    token = {"BACKLINE_TOKEN": app.token()}
    app.hold()
    waiting = app.tell("kept")
    assert hub.json("agent", "set", "app", "--name", "shop")["id"] == app.started["id"]
    assert hub.json("inbox", environment=token)["items"][0]["id"] == waiting
    assert app.tmux("display-message", "-p", "#S") == "shop\n"

    assert "agent stop shop" in hub.refusal("agent", "forget", "shop")
    hub.run("agent", "stop", "shop")
    assert hub.json("agent", "forget", "shop")["cancelled"] == 1
    assert hub.message(waiting)["outcome"] == "cancelled"
    assert hub.agent("shop", inbox_only=True).inbox() == []
    assert "token" in hub.refusal("inbox", environment=token)


def test_set_and_watch(hub):
    app, web = hub.agent(inbox_only=True), hub.agent("web", inbox_only=True)
    changed = hub.json("agent", "set", "app", "--runtime", "Shell", "--repo", "https://github.com/acme/app.git")
    assert (changed["runtime"], changed["repo"]) == ("shell", "acme/app")
    assert "Another agent" in hub.refusal("agent", "set", "app", "--name", "WEB")
    as_app = {"BACKLINE_AGENT": "app", "BACKLINE_TOKEN": app.token()}
    hub.run("agent", "watch", "acme/web", "acme/api", environment=as_app)
    hub.run("agent", "watch", "app", "ACME/API", "--remove")
    assert app.inspect()["watches"] == ["acme/web"]
    assert "Only web" in hub.refusal("agent", "watch", "web", "acme/app", environment=as_app)
    assert web.inspect()["watches"] == []


def test_messages_follow_the_pane_and_not_the_focus(hub):
    app = hub.agent()
    own = app.tmux("split-window", "-P", "-F", "#{pane_id}", "cat").strip()
    app.deliver("hello")
    hub.run("agent", "stop", "app")
    seen = subprocess.run(["tmux", "-S", app.socket, "capture-pane", "-p", "-t", own], capture_output=True, check=True)
    assert seen.stdout.strip() == b""
    hub.agent().deliver("again")


def test_a_closed_session_and_a_replaced_process_are_deaths(hub):
    app, web = hub.agent(), hub.agent("web")
    app.tmux("kill-session")
    eventually(hub.alerts)
    web.tmux("respawn-pane", "-k", "cat")
    hub.until(web.tell("hello"), condition="offline")
    eventually(lambda: len(hub.alerts()) == 2)
    assert web.screen().strip() == ""


def test_the_default_tmux_server_can_be_chosen(hub):
    hub.run("config", "set", "tmux.server", "Default")
    app = hub.agent()
    assert app.socket.startswith(hub.environment["TMUX_TMPDIR"]) and app.socket.endswith("/default")
    app.deliver("hello")


def test_under_systemd_the_tmux_server_gets_a_scope_of_its_own(new_hub):
    stand_in = new_hub.root / "bin" / "systemd-run"
    stand_in.write_text('#!/bin/sh\necho "$@" >> "$0.calls"\nwhile [ "${1#--}" != "$1" ]; do shift; done\nexec "$@"\n')
    stand_in.chmod(0o755)
    new_hub.environment["INVOCATION_ID"] = "1"
    new_hub.start().agent().deliver("hello")
    assert "--user --scope --quiet --collect tmux" in stand_in.with_suffix(".calls").read_text()
