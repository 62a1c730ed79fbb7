"""tell, inbox, queue and trace."""

import os
import re
import sys
from contextlib import suppress
from typing import Annotated

import typer

from backline import client
from backline.client import Json, segment
from backline.commands.common import WAITS, AgentName, AsJson, group, listing, report, table
from shared.errors import Invalid, Problem, TooLarge, TryLater
from shared.ids import new_id
from shared.limits import MAX_TEXT_BYTES, TEXT_TOO_LARGE

commands = group()
inbox = group("Read and acknowledge the messages that wait for an agent.")
queue = group("List, cancel and resend waiting messages.")
commands.add_typer(inbox, name="inbox", no_args_is_help=False)
commands.add_typer(queue, name="queue", no_args_is_help=False)

MessageIds = Annotated[list[str], typer.Argument(metavar="ID...")]
Whose = Annotated[
    str, typer.Option("--agent", metavar="NAME", help="Whose inbox; by default your own.", show_default=False)
]

RETRY_SECONDS = 4
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?) *"


def parse_duration(text: str) -> float:
    spelled = text.strip().lower()
    if not re.fullmatch(f"(?:{_SPAN})+", spelled):
        raise Invalid(f"{text!r} is not a length of time; give its unit, as in 90s, 10m, 1h30m or 2d.")
    return sum(float(amount) * _UNITS[unit[0]] for amount, unit in re.findall(_SPAN, spelled))


def _text(words: list[str]) -> str:
    if len(words) > 1 and (option := next((word for word in words if word.startswith("--")), None)):
        raise Invalid(f"`tell` has no option {option}; if it is part of the message, put the message in quotes.")
    data = sys.stdin.buffer.read(MAX_TEXT_BYTES + 1) if words == ["-"] else os.fsencode(" ".join(words))
    if len(data) > MAX_TEXT_BYTES:
        raise TooLarge(TEXT_TOO_LARGE)
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Invalid("The message is not UTF-8 text; convert it, or send a file's path.") from None


def _describe(message: Json) -> str:
    said = f"{message['id']}: {message['outcome'].replace('_', ' ')}"
    if condition := message["condition"]:
        return f"{said} for {message['to']}; {WAITS[condition]} ({condition})"
    return (
        f"{said} to {message['to']}"
        if message["outcome"] in ("delivered", "shown")
        else f"{said} ({message['detail']})"
    )


# A message may well start with a dash, or mention `-h`.
@commands.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
def tell(
    name: AgentName,
    text: Annotated[list[str], typer.Argument(metavar="TEXT|-", help="The message, or - for standard input.")],
    priority: Annotated[bool, typer.Option("--priority", help="Go to the head of the queue.")] = False,
    expires: Annotated[str | None, typer.Option(metavar="TIME", help="Give up after, say, 10m.")] = None,
    key: Annotated[str | None, typer.Option(help="A repeat with this key is dropped.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a message to an agent."""
    key = key or new_id()
    fields = {
        "to": name,
        "text": _text(text),
        "priority": priority,
        "expires": None if expires is None else parse_duration(expires),
    }
    try:
        receipt = client.call("POST", "/api/messages", retry_for=RETRY_SECONDS, key=key, **fields)
    except TryLater as error:
        raise TryLater(f"{error} To try again with no risk of a repeat, add `--key {key}`.") from None
    if receipt["outcome"] == "stored" and receipt["condition"] in ("ready", "settling"):
        with suppress(Problem):  # It is stored either way.
            latest = client.call("GET", f"/api/messages/{receipt['id']}", wait=1)
            receipt = {field: latest[field] for field in receipt}
    report(as_json, receipt, _describe(receipt))
    if receipt["outcome"] == "failed":
        raise typer.Exit(1)


def _acknowledge(agent: str, ids: list[str]) -> list[Json]:
    path = f"/api/agents/{segment(agent)}/inbox/ack"
    batches = (ids[start : start + 1000] for start in range(0, len(ids), 1000))
    return [item for batch in batches for item in client.call("POST", path, ids=batch)["items"]]


@inbox.callback(invoke_without_command=True)
def read_inbox(
    context: typer.Context,
    agent: Whose = "@me",
    ack: Annotated[bool, typer.Option("--ack", help="Acknowledge what is printed.")] = False,
    as_json: AsJson = False,
) -> None:
    context.obj = agent
    if context.invoked_subcommand:
        return
    items = client.every_item(f"/api/agents/{segment(agent)}/inbox")
    report(as_json, listing(items), "\n\n".join(item["text"] for item in items) or "Nothing waits.")
    if ack:
        sys.stdout.flush()  # Nothing is acknowledged that could not be printed.
        _acknowledge(agent, [item["id"] for item in items])


@inbox.command()
def ack(context: typer.Context, ids: MessageIds, agent: Whose = "", as_json: AsJson = False) -> None:
    """Mark messages as read, so that they are not pasted. It also ends the hold of an uncertain one."""
    items = _acknowledge(agent or context.obj, ids)
    report(as_json, listing(items), "\n".join(map(_describe, items)))


@queue.callback(invoke_without_command=True)
def queue_default(context: typer.Context, as_json: AsJson = False) -> None:
    if not context.invoked_subcommand:
        list_queue(None, as_json)


@queue.command("list")
def list_queue(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None, as_json: AsJson = False) -> None:
    """List waiting messages, and what each waits for."""
    items = client.every_item("/api/messages", to=name, limit=1000)
    rows = [
        (
            each["id"],
            each["to"],
            each["sender"],
            each["outcome"] + ", priority" * each["priority"],
            each["condition"],
            each["preview"],
        )
        for each in items
    ]
    heading = ("ID", "TO", "FROM", "OUTCOME", "WAITS FOR", "TEXT")
    report(as_json, listing(items), table([heading, *rows]) if rows else "Nothing waits.")


@queue.command()
def cancel(ids: MessageIds, as_json: AsJson = False) -> None:
    """Take messages out of the queue."""
    items, refusals = [], []
    for message_id in ids:
        try:
            items.append(client.call("POST", f"/api/messages/{segment(message_id)}/cancel"))
        except Problem as problem:
            refusals.append(str(problem))
    if items:
        report(as_json, listing(items), "\n".join(map(_describe, items)))
    if refusals:
        raise Problem(" ".join(refusals))


@queue.command()
def resend(message_id: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """Paste an uncertain message again, and end the hold."""
    message = client.call("POST", f"/api/messages/{segment(message_id)}/resend")
    report(as_json, message, _describe(message))


@commands.command()
def trace(message_id: Annotated[str, typer.Argument(metavar="ID")], as_json: AsJson = False) -> None:
    """Show each step of one message."""
    from datetime import datetime

    message = client.call("GET", f"/api/messages/{segment(message_id)}/trace")
    began = datetime.fromisoformat(message["created_at"])
    rows = []
    for step in message["steps"]:
        at = datetime.fromisoformat(step["at"])
        clock = at.astimezone().isoformat(" ", "milliseconds")[:23]
        rows.append((clock, f"+{(at - began).total_seconds():.3f} s", step["step"], step["detail"]))
    report(as_json, message, f"{_describe(message)}\n«{message['preview']}»\n\n{table(rows)}")
