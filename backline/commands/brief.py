"""The `brief` commands."""

import os
from typing import BinaryIO

import click

from backline import client
from backline.client import Json, segment
from backline.commands.common import agent_argument, json_option, listing, report, table
from shared.errors import Invalid, Problem
from shared.limits import MAX_TEXT_BYTES

brief = click.Group(
    "brief",
    help="Edit what agents are told when they start.\n\nA SCOPE is hub, all (the default), tag:TAG or agent:NAME.",
)
scope_argument = click.argument("scope", default="all")


def _path(scope: str) -> str:
    return f"/api/brief/{segment(scope)}"


def _stored(as_json: bool, template: Json) -> None:
    what = "changed" if template["edited"] else "the default"
    report(as_json, template, f"{template['scope']}: {what}. A running agent gets it at `backline agent restart`.")


@brief.command("list")
@json_option
def list_templates(as_json: bool) -> None:
    """List the templates."""
    items = client.every_item("/api/brief")
    rows = [(each["scope"], "edited" if each["edited"] else "default", len(each["text"])) for each in items]
    report(as_json, listing(items), table([("SCOPE", "TEXT", "CHARACTERS"), *rows]))


@brief.command()
@scope_argument
@json_option
def show(scope: str, as_json: bool) -> None:
    """Print a template."""
    template = client.call("GET", _path(scope))
    report(as_json, template, template["text"])


@brief.command()
@scope_argument
@json_option
def edit(scope: str, as_json: bool) -> None:
    """Change a template in your editor."""
    if not (os.isatty(0) or os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise Invalid(f"Editing needs a terminal; run this in one, or use `backline brief set {scope} FILE`.")
    template = client.call("GET", _path(scope))
    if (text := click.edit(template["text"] + "\n", extension=".md", require_save=False)) is None:
        return
    try:
        _stored(as_json, client.call("PUT", _path(scope), text=text))
    except Problem as problem:
        print(text)
        raise Problem(f"{problem} Your text was not stored; it is printed above.") from None


@brief.command("set")
@click.argument("scope")
@click.argument("file", type=click.File("rb"))
@json_option
def set_template(scope: str, file: BinaryIO, as_json: bool) -> None:
    """Replace a template with a file's text; - is standard input."""
    try:
        text = file.read(MAX_TEXT_BYTES).decode("utf-8-sig")
    except UnicodeError:
        raise Invalid(f"{file.name} is not UTF-8 text; save it as that.") from None
    _stored(as_json, client.call("PUT", _path(scope), text=text))


@brief.command()
@click.argument("scope")
@json_option
def reset(scope: str, as_json: bool) -> None:
    """Restore a template's default."""
    _stored(as_json, client.call("PUT", _path(scope)))


@brief.command()
@agent_argument
@json_option
def preview(name: str, as_json: bool) -> None:
    """Print the brief that an agent would start with."""
    whole = client.call("GET", f"/api/agents/{segment(name)}/brief")
    report(as_json, whole, whole["text"])


COMMANDS = [brief]
