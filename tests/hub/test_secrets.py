"""A secret goes to the one service that holds it."""

VALUE = "made-up-0123456789"


def holders(hub, name):
    return [path.parents[1].name for path in hub.root.glob(f"*/secrets/{name}")]


def test_a_secret_reaches_its_own_service_and_nothing_else(hub_apart):
    hub = hub_apart
    hub.run("secrets", "set", "speech-api-key", input=f"{VALUE}\r\n")
    hub.run("secrets", "set", "PUSH_WEBHOOK", input=VALUE)
    assert holders(hub, "SPEECH_API_KEY") == ["home-sources"] and holders(hub, "push.webhook") == ["home-notify"]
    assert {each["name"] for each in hub.json("secrets", "list")["items"] if each["set"]} == {
        "SPEECH_API_KEY",
        "push.webhook",
    }
    as_agent = {"Authorization": f"Bearer {hub.agent(inbox_only=True).token()}"}
    assert hub.api.put("/api/secrets/SPEECH_API_KEY", json={"value": "x"}, headers=as_agent).status_code == 403
    assert hub.api.put("/api/secrets/BACKLINE_TOKEN", json={"value": "x"}).status_code == 422

    hub.run("secrets", "remove", "SPEECH_API_KEY")
    hub.run("secrets", "remove", "push.webhook")
    assert not [path for path in hub.root.rglob("*") if path.is_file() and VALUE.encode() in path.read_bytes()]
