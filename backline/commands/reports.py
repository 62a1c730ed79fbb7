"""report and updates."""

import click

from backline import client
from backline.client import Json
from backline.commands.common import json_option, listing, report

PARTS = ("goal", "done", "blockers", "next")
RETRY_SECONDS = 6


@click.command("report")
@click.option("--goal", required=True, metavar="TEXT", help="What you are working towards; up to 200 characters.")
@click.option("--done", metavar="TEXT", multiple=True, help="What is finished; up to 600 characters, as for the rest.")
@click.option("--blockers", metavar="TEXT", multiple=True, help="What stands in the way.")
@click.option("--next", metavar="TEXT", multiple=True, help="What comes next.")
@json_option
def post_report(goal: str, as_json: bool, **parts: tuple[str, ...]) -> None:
    """Post an agent's progress, from its own pane."""
    said = {part: "\n".join(lines) for part, lines in parts.items()}
    posted = client.call("POST", "/api/reports", retry_for=RETRY_SECONDS, goal=goal, **said)
    report(as_json, posted, f"{posted['id']}: reported")


def ago(seconds: int) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length} {unit} ago"
    return "just now"


def _describe(update: Json) -> str:
    said = update["report"]
    lines = [
        f"  {'' if number else part.title():9}{line}"
        for part in PARTS
        for number, line in enumerate(said[part].splitlines())
    ]
    return "\n".join([f"{update['agent']}, {ago(said['age_seconds'])}", *lines])


@click.command()
@click.argument("name", required=False)
@click.option("--limit", type=click.IntRange(1, 1000), default=10, help="How many of NAME's reports; 10 by default.")
@json_option
def updates(name: str | None, limit: int, as_json: bool) -> None:
    """Show each agent's latest report, or one agent's reports."""
    if name:
        page = client.call("GET", "/api/updates", agent=name, limit=limit)
    else:
        page = listing(client.every_item("/api/updates"))
    reported = sorted(
        (each for each in page["items"] if each["report"]), key=lambda each: each["report"]["age_seconds"]
    )
    silent = ", ".join(each["agent"] for each in page["items"] if not each["report"])
    parts = [*map(_describe, reported), *([f"No report from: {silent}."] if silent else [])]
    report(as_json, page, "\n\n".join(parts) or "There are no agents; start one with `backline agent start`.")


COMMANDS = [post_report, updates]
