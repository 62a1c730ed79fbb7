"""telegram and reply."""

import sys

import click

from backline import client
from backline.client import Json
from backline.commands.common import TAKES_ANY_TEXT, absolute, json_option, report
from backline.commands.messages import RETRY_SECONDS, given_text
from backline.commands.owner import owners_config, read_secret
from shared.errors import Conflict
from shared.ids import new_id

PATH = "/api/telegram"
telegram = click.Group("telegram", help="Reach the team from Telegram.")


def _describe(found: Json) -> str:
    if not found["bot"] and not found["trouble"]:
        return "Telegram is not set up; run `backline telegram setup`."
    lines = [
        found["bot"] and f"Bot: @{found['bot']}",
        f"Paired with: {found['person']}" if found["person"] else "Nobody is paired; run `backline telegram setup`.",
        found["group"] and f"Group: {found['group']}",
        found["unsent"] and f"Unsent: {found['unsent']}",
        found["trouble"],
    ]
    return "\n".join(filter(None, lines))


@telegram.command()
@click.option("--wait/--no-wait", default=None, help="Wait until the code is used; at a terminal, the default.")
@json_option
def setup(wait: bool | None, as_json: bool) -> None:
    """Store a bot's token, and pair with you by a one-time code.

    The token comes from @BotFather. It is asked for, or read from standard input; with none, the stored one is kept.
    """
    owners_config()
    if sys.stdin.isatty() and client.call("GET", PATH)["bot"]:
        token = click.prompt("Bot token (Enter keeps it)", hide_input=True, default="", show_default=False).strip()
    else:
        token = read_secret("Bot token, from @BotFather")
    pairing = client.call("POST", PATH, token=token or None)
    steps = f"Within 10 minutes, open {pairing['link']}\nor send @{pairing['bot']} this: /start {pairing['code']}"
    report(as_json, pairing, steps)
    if wait is None:
        wait = sys.stdout.isatty() and not as_json
    if wait:
        sys.stdout.flush()
        while (found := client.call("GET", PATH, wait=30, retry_for=RETRY_SECONDS))["pairing"]:
            pass
        if not found["person"]:
            raise Conflict("The code ran out, or was sent in a group; run `backline telegram setup` again.")
        click.echo(_describe(found), err=as_json)


@telegram.command()
@json_option
def status(as_json: bool) -> None:
    """Show the bot, who is paired, and what is wrong."""
    found = client.call("GET", PATH)
    report(as_json, found, _describe(found))


@telegram.command()
@json_option
def unpair(as_json: bool) -> None:
    """Stop serving the paired person and their group. The token stays."""
    found = client.call("DELETE", PATH)
    report(as_json, found, _describe(found))


@click.command(context_settings=TAKES_ANY_TEXT)
@click.argument("text", metavar="[TEXT|-]", nargs=-1)
@click.option("--file", "files", metavar="PATH", multiple=True, help="Send this file too. It can be repeated.")
@click.option("--agent", metavar="NAME", help="Whose reply; by default your own.")
@click.option("--key", help="A repeat with this key is dropped.")
@json_option
def reply(text: tuple[str, ...], files: tuple[str, ...], agent: str | None, key: str | None, as_json: bool) -> None:
    """Send Markdown or files to the owner's Telegram. With -, the text is read from standard input."""
    fields = {"text": given_text(text), "files": [*map(absolute, files)], "agent": agent, "key": key or new_id()}
    sent = client.call("POST", "/api/replies", retry_for=RETRY_SECONDS, **fields)
    report(as_json, sent, f"{sent['id']}: {sent['outcome'].replace('_', ' ')} for Telegram")


COMMANDS = [telegram, reply]
