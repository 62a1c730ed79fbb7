"""The `host` commands."""

import socket
import sys

import click

from backline import client
from backline.commands.common import json_option, listing, report, table
from backline.commands.owner import owners_config, read_secret
from shared.config import Config
from shared.errors import Invalid

host = click.Group("host", help="The machines that agents run on.")


@host.command("list")
@json_option
def list_hosts(as_json: bool) -> None:
    """List the hosts, and whether each answers."""
    hosts = client.every_item("/api/hosts")
    rows = [(each["name"], each["state"], each["agents"]) for each in hosts]
    report(as_json, listing(hosts), table([("HOST", "STATE", "AGENTS"), *rows]))


@host.command()
@click.argument("name")
@click.option("--address", "addresses", metavar="HOST:PORT", multiple=True, help="How it reaches the hub's NATS.")
@json_option
def add(name: str, addresses: tuple[str, ...], as_json: bool) -> None:
    """Print an invite with which another machine joins, once."""
    addresses = addresses or (_own_address(owners_config()),)
    made = client.call("POST", "/api/hosts", name=name, addresses=addresses)
    steps = f"On {made['name']}, within an hour, run `backline host join` and paste this. It will connect to"
    if not as_json:
        print(f"{steps} {', '.join(addresses)}.", file=sys.stderr)
    report(as_json, made, made["invite"])


def _own_address(config: Config) -> str:
    try:
        return f"{socket.gethostname()}:{(config.home / 'nats' / 'port').read_text()}"
    except FileNotFoundError:
        raise Invalid("NATS does not run in this home; give each node's address with --address HOST:PORT.") from None


@host.command()
@json_option
def join(as_json: bool) -> None:
    """Make this machine a host of another's hub.

    The invite is asked for, or read from standard input."""
    from backline.hub import joining

    name = joining.join(owners_config(), read_secret("Invite"))
    report(as_json, {"name": name}, f"Joined as {name}. Start this host with `backline up --detach`.")


@host.command()
@json_option
def leave(as_json: bool) -> None:
    """Delete this machine's credential, and go back to a hub of its own."""
    from backline.hub import joining

    if (config := owners_config()).joined:
        joining.leave(config)
    text = f"Left. On the hub, run `backline host revoke {config.name}`." if config.joined else "It had not joined."
    report(as_json, {"left": config.joined}, text)


@host.command()
@click.argument("name")
@json_option
def revoke(name: str, as_json: bool) -> None:
    """Cut a host off, or cancel its invite."""
    revoked = client.call("DELETE", f"/api/hosts/{client.segment(name)}")
    text = f"{revoked['name']} is revoked."
    if revoked["agents"]:
        text += f" Move its agents with `backline agent set NAME --host H`: {', '.join(revoked['agents'])}."
    report(as_json, revoked, text)


COMMANDS = [host]
