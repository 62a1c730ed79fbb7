"""The `task` commands: the shared to-do list."""

from collections.abc import Callable
from typing import BinaryIO, TypeVar

import click

from backline.client import Json, segment
from backline.commands.common import json_option, listing, report, table
from backline.commands.ledger_calls import call, every, one_line
from shared.errors import Invalid, TooLarge

task = click.Group("task", help="The task board: one to-do list, shared with the agents.")
CommandT = TypeVar("CommandT", bound=Callable[..., None])

MAX_FILE_BYTES = 1_000_000
_HELP = {
    "status": "todo, doing, blocked, done or dropped.",
    "owner": "An agent, or person.",
    "project": "A project's or an agent's name.",
    "group": "A heading to list it under.",
    "due": "A date, such as 2027-03-01.",
    "notes": "Up to 4,000 characters.",
    "plan": "The plan that carries it out.",
}
link_option = click.option("--link", "links", multiple=True, help="Up to 20. They replace any that it has.")


def options(*names: str) -> Callable[[CommandT], CommandT]:
    def add_to(command: CommandT) -> CommandT:
        for name in reversed(names):
            command = click.option(f"--{name}", "plan_id" if name == "plan" else name, help=_HELP[name])(command)
        return command

    return add_to


def _table(items: list[Json]) -> str:
    columns = ("id", "status", "due", "owner_name", "project", "group", "title")
    rows = [[one_line(item[name] or "") for name in columns] for item in items]
    return table([("ID", "STATUS", "DUE", "OWNER", "PROJECT", "GROUP", "TITLE"), *rows]) if rows else "No items."


def _report(as_json: bool, item: Json) -> None:
    more = [item["plan_id"] and f"Plan {item['plan_id']}", *item["links"], item["notes"]]
    report(as_json, item, "\n".join([_table([item]), *filter(None, more)]))


def _links(given: tuple[str, ...]) -> list[str] | None:
    return [*filter(None, given)] if given else None


@task.command("list")
@options("status", "owner", "project", "group")
@click.option("--all", "closed_too", is_flag=True, help="Also those that are done or dropped.")
@json_option
def list_items(closed_too: bool, as_json: bool, **fields: str | None) -> None:
    """List the open items, the soonest due first."""
    items = every("/items", all=closed_too, **fields)
    report(as_json, listing(items), _table(items))


@task.command()
@click.argument("item")
@json_option
def show(item: str, as_json: bool) -> None:
    """Show an item with its links and notes."""
    _report(as_json, call("GET", f"/items/{segment(item)}"))


@task.command()
@click.argument("title", nargs=-1, required=True)
@options(*_HELP)
@link_option
@json_option
def add(title: tuple[str, ...], links: tuple[str, ...], as_json: bool, **fields: str | None) -> None:
    """Add an item."""
    _report(as_json, call("POST", "/items", title=" ".join(title), links=_links(links), **fields))


@task.command()
@click.argument("item")
@click.option("--title")
@options(*_HELP)
@click.option("--note", "notes_append", help="Add a line to its notes.")
@link_option
@json_option
def update(item: str, links: tuple[str, ...], as_json: bool, **fields: str | None) -> None:
    """Change the fields that are given. An empty value clears one."""
    _report(as_json, call("PATCH", f"/items/{segment(item)}", links=_links(links), **fields))


@task.command()
@click.argument("item")
@json_option
def remove(item: str, as_json: bool) -> None:
    """Delete an item. `--status dropped` keeps a record."""
    gone = call("DELETE", f"/items/{segment(item)}")
    report(as_json, gone, f"Removed {gone['title']}")


@task.command("import")
@click.argument("file", type=click.File("rb"))
@options("project", "owner")
@click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="How to read a date such as 01/02/2027.")
@json_option
def import_items(file: BinaryIO, as_json: bool, **fields: str | None) -> None:
    """Add the checkbox items of a Markdown file, or of - for standard input."""
    if len(data := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise TooLarge("That list is over 1 MB; import it in parts.")
    try:
        markdown = data.decode()
    except UnicodeError:
        raise Invalid("That list is not UTF-8 text; save it as UTF-8, and import it again.") from None
    found = call("POST", "/items/import", markdown=markdown, **fields)
    lines = [f"Added {len(found['added'])}; {found['already_there']} were there already."]
    lines += [_table(found["added"])] if found["added"] else []
    lines += [f"Skipped line {each['line']}, {each['text']!r}: {each['reason']}" for each in found["skipped"]]
    report(as_json, found, "\n".join(lines))
