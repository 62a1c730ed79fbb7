from tests.support.hub import write_script


def started_with(agent):
    return "\n".join(agent.events("start")[-1]["argv"])


def test_an_agent_starts_with_the_templates_that_apply_to_it(any_hub):
    hub, app = any_hub, any_hub.agent()
    assert "You are the agent `app`" in started_with(app) and "Starting practices" in started_with(app)
    hub.run("brief", "set", "all", "-", input="\ufeffBe brief.\r\nQuote ${{ secrets.X }} and {{other}}.\r\n")
    hub.run("brief", "set", "Tag: Web", "-", input="{{ name }} runs {{runtime}}.")
    hub.run("brief", "set", "tag:api", "-", input="Not for it.")
    hub.run("brief", "set", "agent:APP", "-", input="Its own.")
    hub.run("agent", "tag", "app", "web"), hub.run("agent", "set", "app", "--name", "site")

    preview = hub.json("brief", "preview", "site")
    assert preview["scopes"] == ["hub", "all", "tag:web", "agent:site"]
    assert preview["text"].endswith("Be brief.\nQuote ${{ secrets.X }} and {{other}}.\n\nsite runs claude.\n\nIts own.")
    hub.run("agent", "restart", "site")
    assert preview["text"] in started_with(app)

    assert not hub.json("brief", "reset", "all")["edited"]
    hub.run("agent", "stop", "site"), hub.run("agent", "forget", "site")
    hub.agent("site")
    assert hub.json("brief", "preview", "site")["scopes"] == ["hub", "all"]
    assert [each["scope"] for each in hub.json("brief", "list")["items"]] == ["hub", "all", "tag:api", "tag:web"]


def test_the_editor_changes_a_template_and_a_refused_text_is_not_lost(hub):
    app, editor = hub.agent(), hub.root / "editor"
    write_script(editor, ["/bin/sh", "-c", 'echo "One more." >> "$0"'])
    hub.run("brief", "edit", environment={"EDITOR": str(editor)})
    assert hub.json("brief", "show")["text"].endswith("open.\nOne more.")

    write_script(editor, ["/bin/sh", "-c", 'yes word | head -n 5900 > "$0"'])
    refused = hub.run("brief", "edit", "agent:app", environment={"EDITOR": str(editor)}, check=False)
    assert "app's brief would be over" in refused.stderr and refused.stdout.count("word") == 5900
    assert hub.json("brief", "show", "agent:app")["text"] == ""
    hub.run("brief", "set", "tag:wordy", "-", input="word " * 5900)
    assert "app's brief would be over" in hub.refusal("agent", "tag", "app", "wordy")
    assert "already means every agent" in hub.refusal("brief", "show", "tag:ALL")
    assert "needs a terminal" in hub.refusal("brief", "edit")
    assert "names no template" in hub.refusal("brief", "show", "web")
    assert "Only the owner" in hub.refusal("brief", "reset", "hub", environment={"BACKLINE_TOKEN": app.token()})
