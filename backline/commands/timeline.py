"""`agent log`, `agent peek` and usage."""

import json
import math
from contextlib import suppress

import click

from backline import client
from backline.client import Json
from backline.commands.common import (
    agent_argument,
    agent_path,
    json_option,
    listing,
    local_time,
    printable,
    report,
    table,
)

TOKENS = ("input", "cached", "output")


def _describe(entry: Json) -> str:
    heading = f"{local_time(entry['at'])}  {entry['kind'].replace('_', ' '):8}  "
    return heading + ("\n" + " " * len(heading)).join(entry["text"].splitlines())


@click.command()
@agent_argument
@click.option("--follow", "-f", is_flag=True, help="Go on printing new entries.")
@click.option(
    "--lines", "-n", "count", type=click.IntRange(1, 1000), default=50, metavar="N", help="The last N; 50 by default."
)
@click.option("--all", "everything", is_flag=True, help="From the beginning.")
@click.option("--search", metavar="WORDS", help="Only entries that have all of these, in any case.")
@click.option("--kind", metavar="K", help="Only one kind, such as prompt, reply, tool or ask.")
@json_option
def log(name: str, follow: bool, count: int, everything: bool, as_json: bool, **only: str | None) -> None:
    """Show an agent's prompts, replies, tool calls and asks."""
    only["kind"] = only["kind"] and "_".join(only["kind"].lower().replace("-", " ").split())  # As it is printed, too.

    def read(retry_for: float = 0, **fields: object) -> Json:
        return client.call("GET", f"{agent_path(name)}/timeline", retry_for=retry_for, **only, **fields)

    page = read(limit=1000) if everything else read(limit=count, latest=True)
    items = page["items"]
    while page["next"]:
        page = read(after=page["next"], limit=1000)
        items += page["items"]
    if not follow:
        nothing = "No entry matches." if any(only.values()) else "Nothing is recorded."
        report(as_json, listing(items), "\n".join(map(_describe, items)) or nothing)
        return
    with suppress(KeyboardInterrupt):
        while True:
            for entry in items:
                print(json.dumps(entry) if as_json else printable(_describe(entry)), flush=True)
            page = read(retry_for=math.inf, after=page["end"], wait=60)
            items = page["items"]


@click.command()
@agent_argument
@json_option
def peek(name: str, as_json: bool) -> None:
    """Print an agent's screen."""
    screen = client.call("GET", f"{agent_path(name)}/screen")
    report(as_json, screen, "\n".join(screen["rows"]).strip("\n"))


@click.command()
@click.argument("name", required=False)
@click.option("--days", type=int, metavar="N", help="How far back; 7 by default.")
@json_option
def usage(name: str | None, days: int | None, as_json: bool) -> None:
    """Show tokens per agent and day."""
    items = client.every_item("/api/usage", agent=name, days=days, limit=1000)
    items.sort(key=lambda each: (each["day"], each["agent"].lower()))
    total = {"day": "total", "agent": "", **{kind: sum(each[kind] for each in items) for kind in TOKENS}}
    rows = [(each["day"], each["agent"], *(f"{each[kind]:>13,}" for kind in TOKENS)) for each in (*items, total)]
    heading = ("DAY", "AGENT", *(f"{kind.upper():>13}" for kind in TOKENS))
    report(as_json, listing(items), table([heading, *rows]) if items else "No runtime has reported any tokens.")


COMMANDS = [usage]
AGENT_COMMANDS = [log, peek]
