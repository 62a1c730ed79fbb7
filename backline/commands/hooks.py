"""The `hook` commands."""

import click

from backline import client
from backline.commands.common import agent_argument, json_option, listing, local_time, report, table
from shared.config import Config
from shared.errors import Conflict, Invalid

hook = click.Group("hook", help="Webhooks that wake an agent.")

DEFAULT_PORT = "7131"


def _path(hook_id: str) -> str:
    return f"/api/hooks/{client.segment(hook_id)}"


def _reach(url: str) -> str:
    if url.startswith(("http://127.0.0.1", "http://localhost", "http://[::1]")):
        return "\nOnly this machine reaches that URL; see `backline hook expose --help`."
    return "" if url.startswith("https:") else "\nThat URL is plain HTTP. The Pebble app wants HTTPS."


@hook.command()
@agent_argument
@click.option("--name", "label", metavar="WORD", help="What the agent is told it is, such as ci.")
@json_option
def create(name: str, label: str | None, as_json: bool) -> None:
    """Make a webhook for the agent NAME, and show its secret, once."""
    made = client.call("POST", "/api/hooks", agent=name, name=label)
    rows = [("Id", made["id"]), ("URL", made["url"]), ("Secret", made["secret"])]
    advice = f"The secret is not shown again. For a sender that cannot sign, run `backline hook token {made['id']}`."
    report(as_json, made, f"{table(rows)}\n\n{advice}{_reach(made['url'])}")


@hook.command("list")
@json_option
def list_hooks(as_json: bool) -> None:
    """List the webhooks."""
    hooks = client.every_item("/api/hooks")
    rows = [
        (
            *(each[field] for field in ("id", "name", "agent", "calls")),
            *(each[field] and local_time(each[field]) for field in ("called_at", "tested_at")),
            "yes" if each["has_token"] else "no",
            each["url"],
        )
        for each in hooks
    ]
    text = table([("ID", "NAME", "AGENT", "CALLS", "LAST CALL", "LAST TEST", "TOKEN", "URL"), *rows])
    report(as_json, listing(hooks), text if hooks else "No webhooks; make one with `backline hook create AGENT`.")


@hook.command()
@click.argument("hook_id", metavar="ID")
@json_option
def revoke(hook_id: str, as_json: bool) -> None:
    """End a webhook, with its secret and token."""
    revoked = client.call("DELETE", _path(hook_id))
    report(as_json, revoked, f"{revoked['agent']}'s webhook {revoked['name']} is revoked.")


@hook.command()
@click.argument("hook_id", metavar="ID")
@click.argument("op", type=click.Choice(["show", "new", "off"], case_sensitive=False), default="show")
@json_option
def token(hook_id: str, op: str, as_json: bool) -> None:
    """Show, replace or remove a webhook's bearer token."""
    made = client.call("POST", f"{_path(hook_id)}/token", op=op)
    text = table([("URL", made["url"]), ("Header", f"Authorization: Bearer {made['token']}")]) + _reach(made["url"])
    report(as_json, made, text if made["token"] else "It has no token now, and takes only signed calls.")


@hook.command()
@click.argument("listen", metavar="[[ADDRESS:]PORT]", required=False)
@click.option("--url", help="Its address from outside, to be shown with each hook.")
@click.option("--off", is_flag=True, help="Close the port.")
@json_option
def expose(listen: str | None, url: str | None, off: bool, as_json: bool) -> None:
    """Open a port that takes only webhooks.

    Point a tunnel or proxy at it. It is 127.0.0.1:7131 unless you choose another."""
    if Config().under_compose:
        raise Conflict(
            f"Under Compose the port must be published: put BACKLINE_HOOK_PORT={DEFAULT_PORT} in `.env`, or take it "
            "out to close it, and run `docker compose up --detach gateway`."
        )
    if off and (listen or url):
        raise Invalid("--off takes no port or URL; leave those out.")
    listen = "" if off else listen or client.call("GET", "/api/exposure")["listen"] or DEFAULT_PORT
    now = client.call("PUT", "/api/exposure", listen=listen, url="" if off else url)
    text = (
        f"http://{now['listen']} takes webhooks and nothing else; point your tunnel or proxy there.\n"
        f"GitHub's go to {now['url']}/webhooks/github, and `backline hook list` shows the others."
    )
    report(as_json, now, text if now["listen"] else "Webhooks from outside are no longer let in.")


COMMANDS = [hook]
