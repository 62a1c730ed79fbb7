"""`tools` and `mcp`."""

import click

from backline import client
from backline.client import Json
from backline.commands.common import json_option, report, table

tools = click.Group("tools", help="Choose the MCP tools that agents are shown.")
agent_option = click.option("--agent", metavar="NAME", help="For this agent alone.")


def _report(as_json: bool, page: Json, note: str = "") -> None:
    rows = [
        (each["name"], "on" if each["on"] else "off", each["tokens"], " ".join(each["tools"])) for each in page["items"]
    ]
    report(as_json, page, table([("SET", "", "TOKENS", "TOOLS"), *rows]) + note)


@tools.command("list")
@agent_option
@json_option
def list_sets(agent: str | None, as_json: bool) -> None:
    """List the sets, and about what each costs in every turn."""
    _report(as_json, client.call("GET", "/api/tools", agent=agent))


@tools.command()
@click.argument("sets", metavar="SET...", nargs=-1, required=True)
@agent_option
@json_option
def use(sets: tuple[str, ...], agent: str | None, as_json: bool) -> None:
    """Show these sets and no others; `none` shows no tools."""
    names = [name for name in " ".join(sets).replace(",", " ").split() if name.lower() != "none"]
    chosen = client.call("PUT", "/api/tools", agent=agent, sets=names)
    _report(as_json, chosen, "\nA running agent sees the change at `backline agent restart`.")


@tools.command()
@agent_option
@json_option
def reset(agent: str | None, as_json: bool) -> None:
    """Go back to the default sets."""
    _report(as_json, client.call("PUT", "/api/tools", agent=agent))


@click.command()
def mcp() -> None:
    """Serve the ledger's tools over stdio; with an agent's token in BACKLINE_TOKEN, that agent's tools."""
    from backline.stdio import serve

    serve()


COMMANDS = [tools, mcp]
