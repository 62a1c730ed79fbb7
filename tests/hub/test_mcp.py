"""MCP through the official SDK's client, over HTTP and over `backline mcp`."""

import asyncio
import json

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from shared.contracts.tools import DEFAULT_SETS, NEEDS, SETS, SETS_OF_A_SWARM_MEMBER, TOOLS, input_schema
from tests.support.hub import BACKLINE


def default_tools(*but):
    return [tool for name in SETS if name in {*DEFAULT_SETS} - {*NEEDS, *but} for tool in SETS[name]]


def over_http(hub, token, url=None):
    web = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=100)
    return streamable_http_client(f"{url or hub.url}/mcp", http_client=web)


def over_stdio(hub, token):
    variables = hub.environment | {"BACKLINE_TOKEN": token}
    return StdioServerParameters(command=BACKLINE, args=["mcp"], env=variables)


def session(server, act, **options):
    async def run():
        async with Client(server, **options) as client:
            return await act(client)

    return asyncio.run(run())


def listed(hub, token):
    return session(over_http(hub, token), lambda client: client.list_tools()).tools


@pytest.mark.parametrize("transport", [over_http, over_stdio])
@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_an_agent_sends_and_reads_as_itself(hub, transport, mode):
    app, desk = hub.agent(), hub.agent("desk", inbox_only=True)
    waiting = desk.tell("for the desk")

    async def act(client):
        assert [tool.name for tool in (await client.list_tools()).tools] == default_tools("session")
        sent = await client.call_tool("tell", {"to": "app", "text": "héllo\n" * 3})
        inbox = await client.call_tool("inbox", {})
        wrong = await client.call_tool("tell", {"to": "ap", "text": "x"})
        assert wrong.is_error and "The nearest: app" in wrong.content[0].text
        assert (await client.call_tool("no_such_tool", {})).is_error
        return sent.structured_content["id"], inbox.structured_content["items"]

    sent, items = session(transport(hub, desk.token()), act, mode=mode)
    assert [item["id"] for item in items] == [waiting]
    hub.until(sent, outcome="delivered")
    assert app.submitted()[0].startswith("[via:backline from:desk ")


def test_tools_reach_an_agent_on_a_joined_host(hub_apart):
    there, token = hub_apart.join("laptop"), hub_apart.agent(inbox_only=True).token()
    server = over_http(hub_apart, token, f"http://127.0.0.1:{there['BACKLINE_PORT']}")
    found = session(server, lambda client: client.call_tool("agents", {}))
    assert [agent["name"] for agent in found.structured_content["items"]] == ["app"]


def test_each_agent_is_shown_its_own_sets(hub):
    app, web = hub.agent().token(), hub.agent("web").token()
    default = listed(hub, app)
    assert [tool.name for tool in default] == default_tools()

    hub.run("tools", "use", ",".join(SETS).upper(), "--agent", "web")
    hub.run("tools", "use", "none")
    assert listed(hub, app) == []
    assert {tool.name for tool in listed(hub, web)} == {tool for name in SETS.keys() - NEEDS for tool in SETS[name]}
    assert "choose from messages" in hub.refusal("tools", "use", "mesages")
    assert "Only the owner" in hub.refusal("tools", "use", "team", environment={"BACKLINE_TOKEN": app})
    hub.run("tools", "reset")
    assert listed(hub, app) == default


def test_the_default_is_small_even_with_github_and_telegram_and_in_a_swarm():
    names = {tool for name in (*DEFAULT_SETS, *SETS_OF_A_SWARM_MEMBER) for tool in SETS.get(name, ())}
    tools = [{"name": name, "description": TOOLS[name].summary, "inputSchema": input_schema(name)} for name in names]
    # Tokenizers make a token of three to four characters of such text.
    assert len(json.dumps(tools, separators=(",", ":"))) / 3 < 3000


def test_stdio_never_acts_as_the_owner_and_outlasts_the_hub(hub):
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "agents"}})
    for variables in ({}, {"BACKLINE_TOKEN": hub.run("token").stdout}):
        assert "for the ledger alone" in hub.run("mcp", input=call, environment=variables).stdout
    as_agent = {"BACKLINE_TOKEN": hub.agent(inbox_only=True).token()}
    hub.kill()
    lines = 'not json\r\n\r\n{"jsonrpc": "2.0", "id": 7, "method": "tools/list"}\r\n'
    replies = map(json.loads, hub.run("mcp", input=lines, environment=as_agent).stdout.splitlines())
    errors = {reply["id"]: reply["error"]["message"] for reply in replies}
    assert "one JSON-RPC object" in errors[None] and "cannot be reached" in errors[7]
