"""The `host` commands."""

import click

from backline import client
from backline.commands.common import json_option, listing, report, table

host = click.Group("host", help="The machines that agents run on.")


@host.command("list")
@json_option
def list_hosts(as_json: bool) -> None:
    """List the hosts, and whether each answers."""
    hosts = client.every_item("/api/hosts")
    rows = [(each["name"], "away" if each["away"] else "answering", each["agents"]) for each in hosts]
    report(as_json, listing(hosts), table([("HOST", "STATE", "AGENTS"), *rows]))


COMMANDS = [host]
