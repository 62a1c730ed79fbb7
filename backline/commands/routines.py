"""routine add, list, preview, run, pause, resume and remove."""

import sys

import click

from backline import client
from backline.client import Json, segment
from backline.commands.common import json_option, listing, report, table

agent_option = click.option("--agent", metavar="NAME", help="Whose it is, if several have one of that name.")


@click.group()
def routine() -> None:
    """Send agents prompts on a schedule, and remind you."""


def _line(item: Json) -> str:
    return f"{item['id']}: {item['shown']}"


@routine.command()
@click.argument("agent")
@click.argument("text", required=False)
@click.option("--cron", metavar="LINE", help="Repeat: '30 9 * * mon-fri', or @daily.")
@click.option("--at", metavar="TIME", help="Once: 'in 20m', 'tomorrow 9am', 2027-10-14T09:00.")
@click.option("--tz", metavar="ZONE", help="person (the default), machine, or a zone such as Europe/Berlin.")
@click.option("--name", metavar="NAME", help="What to call it. The name or id of one that exists changes that one.")
@click.option("--remind", is_flag=True, help="Alert you with TEXT, and start no turn.")
@json_option
def add(agent: str, text: str | None, remind: bool, as_json: bool, **timing: str | None) -> None:
    """Send TEXT to AGENT at a time or on a schedule. A TEXT of - is read from standard input."""
    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if text == "-" else text
    path, field = ("/api/reminders", "text") if remind else ("/api/routines", "prompt")
    fields: Json = {field: text, **timing}
    added = client.call("POST", path, agent=agent, **fields)
    report(as_json, added, _line(added))


@routine.command("list")
@click.argument("agent", required=False)
@json_option
def list_routines(agent: str | None, as_json: bool) -> None:
    """List routines: the pending by their next time, then the paused, then the done."""
    items = client.every_item("/api/routines", agent=agent, limit=1000)
    rows = [
        (
            each["id"],
            each["agent"],
            "" if each["name"] == each["id"] else each["name"],
            each["kind"],
            " ".join(filter(None, [each["cron"], each["tz"] != "person" and each["tz"]])),
            each["shown"],
            " ".join(each["text"].split())[:60],
        )
        for each in items
    ]
    shown = table([("ID", "AGENT", "NAME", "KIND", "SCHEDULE", "WHEN", "TEXT"), *rows])
    report(as_json, listing(items), shown if items else "There are no routines; add one with `backline routine add`.")


@routine.command()
@click.argument("cron")
@click.option("--tz", metavar="ZONE", default="person", help="Yours by default. A named zone needs no hub.")
@click.option("--after", metavar="TIME", help="An ISO 8601 time; now by default.")
@click.option("--count", type=click.IntRange(1, 1000), default=5, help="How many; 5 by default.")
@json_option
def preview(cron: str, tz: str, after: str | None, count: int, as_json: bool) -> None:
    """Show the times, in UTC, at which a cron line would fire."""
    if tz.strip().lower() in ("person", "machine"):
        times = client.call("GET", "/api/routines/preview", cron=cron, tz=tz, after=after, count=count)["items"]
    else:
        from services.sources.routines import schedule
        from shared.zones import named_zone

        times = [f"{each:%Y-%m-%dT%H:%M:%SZ}" for each in schedule.preview(cron, named_zone(tz), after, count)]
    report(as_json, listing(times), "\n".join(times))


def _action(name: str, summary: str, outcome: str | None = None) -> None:
    @routine.command(name, help=summary)
    @click.argument("which", metavar="ID|NAME")
    @agent_option
    @json_option
    def act(which: str, agent: str | None, as_json: bool) -> None:
        method, ending = ("DELETE", "") if name == "remove" else ("POST", f"/{name}")
        item = client.call(method, f"/api/routines/{segment(which)}{ending}", agent=agent)
        report(as_json, item, f"{item['id']}: {outcome}" if outcome else _line(item))


_action("run", "Fire a routine now, unless its last run still waits. Its schedule stays.", "fired")
_action("pause", "Stop a routine from firing.")
_action("resume", "Let a paused routine fire again.")
_action("remove", "Remove a routine or a reminder.", "removed")


@routine.command()
@click.argument("zone", required=False)
@json_option
def timezone(zone: str | None, as_json: bool) -> None:
    """Show or set your time zone."""
    now = client.call("POST", "/api/timezone", tz=zone)
    asked = f" The owner is asked about {zone} ({now['id']})." if now["id"] else ""
    report(as_json, now, f"{now['tz']}, from {now['source']}. It is {now['now'][:16].replace('T', ' ')}.{asked}")


COMMANDS: list[click.Command] = [routine]
