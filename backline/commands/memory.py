"""memory save, recall, list, edit, forget, export and import."""

import json
import os
from typing import BinaryIO

import click

from backline import client
from backline.client import Json
from backline.commands.common import json_option, listing, report, table
from backline.commands.rules import rules
from shared.errors import Invalid, NotFound, Problem, TooLarge

KINDS = click.Choice(["user", "pref", "fact", "howto", "note"], case_sensitive=False)
MAX_FILE_BYTES = 500_000_000
PATH = "/api/memories"


@click.group()
def memory() -> None:
    """See and change what an agent remembers. In its own pane, AGENT is @me."""


def _show(as_json: bool, items: list[Json], if_none: str) -> None:
    rows = [
        (each["key"], each["kind"], each["updated_at"][:10], ",".join(each["tags"]), " ".join(each["text"].split()))
        for each in items
    ]
    report(as_json, listing(items), table([("KEY", "KIND", "SAVED", "TAGS", "TEXT"), *rows]) if items else if_none)


@memory.command()
@click.argument("agent")
@click.argument("key")
@click.argument("text")
@click.option("--kind", type=KINDS, help="A new item is a fact by default.")
@click.option("--tag", "tags", metavar="TAG", multiple=True, help="May be repeated.")
@json_option
def save(agent: str, key: str, text: str, kind: str | None, tags: tuple[str, ...], as_json: bool) -> None:
    """Save TEXT under KEY, in place of what was there."""
    item = client.call("POST", PATH, agent=agent, key=key, text=text, kind=kind, tags=",".join(tags) if tags else None)
    report(as_json, item, f"{item['key']}: saved")


@memory.command()
@click.argument("agent")
@click.argument("words", nargs=-1, required=True)
@click.option("--limit", type=click.IntRange(1, 100), default=10, help="10 by default.")
@json_option
def recall(agent: str, words: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Search an agent's memory, the best match first."""
    found = client.call("GET", f"{PATH}/recall", agent=agent, query=" ".join(words), limit=limit)
    _show(as_json, found["items"], "Nothing matches.")


@memory.command("list")
@click.argument("agent")
@click.option("--kind", type=KINDS)
@json_option
def list_memories(agent: str, kind: str | None, as_json: bool) -> None:
    """List an agent's memory by kind, the newest first."""
    _show(as_json, client.every_item(PATH, agent=agent, kind=kind, limit=1000), "Nothing is saved.")


@memory.command()
@click.argument("agent")
@click.argument("key")
@json_option
def edit(agent: str, key: str, as_json: bool) -> None:
    """Change an item's text in your editor."""
    if not (os.isatty(0) or os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise Invalid("Editing needs a terminal; run this in one, or use `backline memory save`.")
    if not (found := client.call("GET", PATH, agent=agent, key=key)["items"]):
        raise NotFound(f"Nothing is saved under {key!r}; `backline memory list {agent}` shows the keys.")
    text = click.edit(found[0]["text"] + "\n", require_save=False)
    try:
        item = client.call("POST", PATH, agent=agent, key=key, text=text)
    except Problem as problem:
        print(text)
        raise Problem(f"{problem} Your text was not saved; it is printed above.") from None
    report(as_json, item, f"{item['key']}: saved")


@memory.command()
@click.argument("agent")
@click.argument("key")
@json_option
def forget(agent: str, key: str, as_json: bool) -> None:
    """Forget one item."""
    item = client.call("DELETE", PATH, agent=agent, key=key)
    report(as_json, item, f"{item['key']}: forgotten")


@memory.command()
@click.argument("agent")
@json_option
def export(agent: str, as_json: bool) -> None:
    """Print an agent's whole memory as JSON, for `import`."""
    whole = {"items": client.every_item(PATH, agent=agent, limit=1000)}
    click.echo(json.dumps(whole, indent=2, ensure_ascii=False).encode())


def _items_in(file: BinaryIO) -> list[Json]:
    """All are checked before the first is sent."""
    from pydantic import ValidationError

    from shared.contracts.base import explain
    from shared.contracts.memory import Exported

    if len(raw := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise TooLarge(f"{file.name} is over {MAX_FILE_BYTES // 1_000_000} MB; split it.")
    try:
        whole = json.loads(raw)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{file.name} is not JSON in UTF-8 ({error}); nothing was imported.") from None
    if not isinstance(given := whole.get("items") if isinstance(whole, dict) else whole, list):
        raise Invalid(f"{file.name} holds no list of items; `backline memory export` shows the form.")
    items: dict[str, Json] = {}
    for number, fields in enumerate(given, 1):
        try:
            item = Exported.model_validate(fields).model_dump(mode="json")
        except ValidationError as error:
            raise Invalid(f"Item {number}: {explain(error, Exported)} Nothing was imported.") from None
        if items.setdefault(item["key"], item) != item:
            raise Invalid(f"Item {number} has the key {item['key']!r}, as an earlier one has; nothing was imported.")
    return list(items.values())


@memory.command("import")
@click.argument("agent")
@click.argument("file", type=click.File("rb"))
@json_option
def import_memories(agent: str, file: BinaryIO, as_json: bool) -> None:
    """Add the items of an exported FILE, or of - for standard input. An item that has changed since is kept."""
    from shared.contracts.memory import MAX_IMPORTED

    items, total = _items_in(file), {"saved": 0, "kept": 0}
    for start in range(0, len(items) or 1, MAX_IMPORTED):
        done = client.call(
            "POST", f"{PATH}/import", retry_for=6, agent=agent, items=items[start : start + MAX_IMPORTED]
        )
        total = {name: count + done[name] for name, count in total.items()}
    report(as_json, total, f"{total['saved']} saved, and {total['kept']} kept as the same or newer.")


COMMANDS: list[click.Command] = [memory, rules]
