"""The `bot` commands."""

from typing import Any, TextIO

import click

from backline import client
from backline.client import Json, segment
from backline.commands import threads
from backline.commands.agents import host_option, inbox_only_option, launch_options, runtime_option
from backline.commands.common import agent_argument, json_option, listing, report, table
from shared.errors import Invalid

bot = click.Group("bot", help="Create and change bots: lasting roles that sleep when idle.")

persona_option = click.option("--persona", metavar="TEXT", help="Its role; '' for a general-purpose one.")
file_option = click.option("--persona-file", type=click.File(encoding="utf-8-sig"), help="The same from a file, or -.")
look_option = click.option("--look", type=int, metavar="N", help="A number that picks its fur, pattern and eyes.")


def _persona(text: str | None, file: TextIO | None) -> str | None:
    if file and text is not None:
        raise Invalid("Give --persona or --persona-file, not both.")
    try:
        return file.read(100_000) if file else text
    except UnicodeDecodeError:
        raise Invalid(f"{file and file.name} is not UTF-8 text; convert it.") from None


def _state(each: Json) -> str:
    notes = {"inbox only": each["inbox_only"], "crashed": each["crashed"], "asleep": each["asleep"]}
    return next((note for note, applies in notes.items() if applies), each["state"])


def _describe(each: Json) -> str:
    look = "{fur} {pattern}, {eyes} eyes ({seed})".format(**each["look"])
    facts = [("bot", each["name"]), ("state", _state(each)), ("runtime", each["runtime"]), ("look", look)]
    facts += [("home", each["dir"]), *[("made by", each["parent"])] * bool(each["parent"])]
    return f"{table(facts)}\n\n{each['persona']}"


@bot.command()
@click.argument("name", required=False)
@persona_option
@file_option
@look_option
@runtime_option
@inbox_only_option
@host_option
@launch_options
@json_option
def create(persona: str | None, persona_file: TextIO | None, as_json: bool, **fields: Any) -> None:
    """Create a bot. With no options it is a general-purpose one, and with no name it is `assistant`."""
    made = client.call("POST", "/api/bots", persona=_persona(persona, persona_file), **fields)
    report(as_json, made, f'{_describe(made)}\n\nWrite to it with `backline tell {made["name"]} "hello"`.')


@bot.command("list")
@json_option
def list_bots(as_json: bool) -> None:
    """List the bots."""
    bots = client.every_item("/api/bots")
    rows = [(each["name"], each["runtime"], _state(each), each["waiting"], each["summary"][:80]) for each in bots]
    text = table([("BOT", "RUNTIME", "STATE", "WAITING", "SUMMARY"), *rows])
    report(as_json, listing(bots), text if bots else "No bots yet. Run `backline bot create`.")


@bot.command()
@agent_argument
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a bot's persona, look and home folder."""
    found = client.call("GET", f"/api/bots/{segment(name)}")
    report(as_json, found, _describe(found))


@bot.command("set")
@agent_argument
@persona_option
@file_option
@look_option
@click.option("--rename", metavar="NAME", help="Its new name.")
@runtime_option
@inbox_only_option
@launch_options
@click.option("--new-conversation", is_flag=True, help="Begin afresh at its next message.")
@json_option
def set_bot(name: str, persona: str | None, persona_file: TextIO | None, as_json: bool, **fields: Any) -> None:
    """Change a bot."""
    changed = client.call("PATCH", f"/api/bots/{segment(name)}", persona=_persona(persona, persona_file), **fields)
    report(as_json, changed, _describe(changed))


@bot.command()
@agent_argument
@json_option
def remove(name: str, as_json: bool) -> None:
    """Stop a bot and forget it, with its memory, rules and routines. Its home folder stays."""
    removed = client.call("DELETE", f"/api/bots/{segment(name)}")
    report(as_json, removed, f"{removed['name']} is removed. {removed['kept']}")


COMMANDS: list[click.Command] = [bot, *threads.COMMANDS]
