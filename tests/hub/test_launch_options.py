from pathlib import Path


def last_start(agent):
    return agent.events("start")[-1]


def after(arguments, option):
    words = [word for argument in arguments for word in argument.split("=", 1)]
    return words[words.index(option) + 1] if option in words else None


def test_options_reach_the_cli_as_text_and_stay_with_the_agent(hub):
    app = hub.agent_by_command("app", "--model", "big", "--effort", "high", "--args", "--name '$(touch x) y'")
    arguments = last_start(app)["argv"]
    assert [after(arguments, each) for each in ("--model", "--effort", "--name")] == ["big", "high", "$(touch x) y"]
    assert after(arguments, "--permission-mode") == "manual" and not (app.folder / "x").exists()

    assert "agent stop app" in hub.refusal("agent", "start", "app", "--model", "small")
    assert "choose from" in hub.refusal("agent", "set", "app", "--permission-mode", "yes")
    assert "no profile" in hub.refusal("agent", "set", "app", "--profile", "nosuch")
    assert "next start" in hub.run("agent", "set", "app", "--model", "", "--permission-mode", "plan").stdout
    hub.run("agent", "restart", "app")
    arguments = last_start(app)["argv"]
    assert [after(arguments, each) for each in ("--model", "--effort", "--permission-mode")] == [None, "high", "plan"]

    hub.run("agent", "stop", "app")
    assert "no model" in hub.refusal("agent", "start", "app", "--runtime", "shell", "--model", "big")
    shell = hub.json("agent", "start", "app", "--runtime", "shell")
    assert (shell["effort"], shell["args"], shell["state"]) == (None, [], "idle")


def test_a_profiles_secret_reaches_its_agents_environment_and_nothing_else(new_hub):
    new_hub.environment["ANTHROPIC_API_KEY"] = "the hub's own key"
    hub, secret = new_hub.start(), "s3cr3t-'$(x)"
    words = ("--endpoint", "http://127.0.0.1:9", "--env", "MODE=a=b", "--secret", "ANTHROPIC_AUTH_TOKEN")
    profile = hub.json("profile", "set", "Local", *words, input=f"{secret}\r\n")
    assert profile["variables"] == ["ANTHROPIC_AUTH_TOKEN", "MODE"]
    app, plain = hub.agent_by_command("app", "--profile", "local"), hub.agent("plain")
    app.deliver("hello")

    names = ("ANTHROPIC_AUTH_TOKEN", "MODE", "ANTHROPIC_BASE_URL", "CLAUDE_CONFIG_DIR", "ANTHROPIC_API_KEY")
    given = [[last_start(agent)["environment"].get(name) for name in names] for agent in (app, plain)]
    assert given == [
        [secret, "a=b", "http://127.0.0.1:9", profile["config_dir"], None],
        [None] * 4 + ["the hub's own key"],
    ]
    holders = [path for path in hub.home.rglob("*") if path.is_file() and b"s3cr3t" in path.read_bytes()]
    assert [(path.name, path.stat().st_mode & 0o777) for path in holders] == [("local.json", 0o600)]
    shown = [hub.logs(), hub.run("profile", "list", "--json").stdout, str(app.inspect()), str(last_start(app)["argv"])]
    assert "s3cr3t" not in "".join([*shown, app.tmux("show-environment", "-g")])

    assert "--secret MY_API_KEY" in hub.refusal("profile", "set", "local", "--env", "MY_API_KEY=x")
    assert "no password" in hub.refusal("profile", "set", "local", "--endpoint", "http://me:pw@127.0.0.1:9")
    assert "Backline's" in hub.refusal("profile", "set", "local", "--env", "BACKLINE_URL=x")
    assert "Only the owner" in hub.refusal("profile", "list", environment={"BACKLINE_TOKEN": app.token()})
    assert hub.json("profile", "set", "local", "--unset", "MODE")["variables"] == ["ANTHROPIC_AUTH_TOKEN"]
    assert "No value was given for B" in hub.refusal("profile", "set", "x", "--secret", "A", "--secret", "B", input="a")
    assert "used by app" in hub.refusal("profile", "remove", "local")
    hub.run("agent", "stop", "app")
    hub.run("agent", "set", "app", "--profile", "")
    hub.run("profile", "remove", "local")
    assert hub.json("profile", "list")["items"] == [] and Path(profile["config_dir"]).is_dir()
