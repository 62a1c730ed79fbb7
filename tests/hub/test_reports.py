"""Progress reports, and their feed."""

from tests.hub.test_mcp import over_http, session
from tests.support.waiting import eventually


def feed(hub, query=""):
    return hub.call("GET", f"/api/updates{query}")


def test_agents_report_and_everyone_reads_the_feed(hub):
    app, web, _ = (hub.agent(name, inbox_only=True) for name in ("app", "web", "docs"))
    as_app = {"BACKLINE_TOKEN": app.token()}
    words = ["report", "--goal", "Ship it", "--done", "CSV", "--done", "JSON\x1b[2J", "--next", "Dates"]
    hub.run("report", "--goal", "Begin", environment=as_app)
    assert hub.json(*words, environment=as_app) == hub.json(*words, environment=as_app)
    assert "at most 200" in hub.refusal("report", "--goal", "x" * 201, environment=as_app)
    assert "an agent's own" in hub.refusal("report", "--goal", "Mine")
    hub.call("PUT", "/api/tools", sets=["reports"])
    eventually(lambda: len(feed(hub)["items"]) == 3)

    async def act(client):
        assert (await client.call_tool("report", {"goal": "Style", "done": "é" * 601})).is_error
        posted = await client.call_tool("report", {"goal": "Style", "blockers": "é" * 600})
        return posted.structured_content, (await client.call_tool("updates", {})).structured_content

    posted, read = session(over_http(hub, web.token()), act)
    latest = {each["agent"]: each["report"] for each in read["items"]}
    assert (latest["app"]["goal"], latest["docs"], latest["web"]["id"]) == ("Ship it", None, posted["id"])
    shown = hub.run("updates").stdout
    assert "  Done     CSV\n           JSON?[2J\n" in shown and shown.endswith("No report from: docs.\n")
    assert feed(hub, f"?after={feed(hub, '?limit=2')['next']}")["items"][0]["agent"] == "web"

    hub.run("agent", "set", "app", "--name", "shop")
    assert [each["report"]["goal"] for each in hub.json("updates", "SHOP")["items"]] == ["Ship it", "Begin"]
    hub.set("retention.days", 1e-9)
    eventually(lambda: [each["report"]["goal"] for each in feed(hub, "?agent=shop")["items"]] == ["Ship it"])
    hub.run("agent", "forget", "web")
    hub.agent("web", inbox_only=True)
    reported = [("docs", False), ("shop", True), ("web", False)]
    eventually(lambda: [(each["agent"], bool(each["report"])) for each in feed(hub)["items"]] == reported)
