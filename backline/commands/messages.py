"""tell, inbox, queue and trace."""

import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress

import click

from backline import client
from backline.client import Json, segment
from backline.commands.common import WAITS, agent_argument, json_option, listing, report, table
from shared.errors import Invalid, Problem, TooLarge, TryLater
from shared.ids import new_id
from shared.limits import MAX_TEXT_BYTES, TEXT_TOO_LARGE

ids_argument = click.argument("ids", metavar="ID...", nargs=-1, required=True)
whose_option = click.option("--agent", metavar="NAME", help="Whose inbox; by default your own.")

RETRY_SECONDS = 6  # Longer than the hub takes to answer 503, or there would be no second try.
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_SPAN = r"(\d+(?:\.\d+)?) *(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?) *"


def parse_duration(text: str) -> float:
    spelled = text.strip().lower()
    if not re.fullmatch(f"(?:{_SPAN})+", spelled):
        raise Invalid(f"{text!r} is not a length of time; give its unit, as in 90s, 10m, 1h30m or 2d.")
    return sum(float(amount) * _UNITS[unit[0]] for amount, unit in re.findall(_SPAN, spelled))


def _text(words: tuple[str, ...]) -> str:
    if len(words) > 1 and (option := next((word for word in words if word.startswith("--")), None)):
        raise Invalid(f"`tell` has no option {option}; if it is part of the message, put the message in quotes.")
    data = sys.stdin.buffer.read(MAX_TEXT_BYTES + 1) if words == ("-",) else os.fsencode(" ".join(words))
    if len(data) > MAX_TEXT_BYTES:
        raise TooLarge(TEXT_TOO_LARGE)
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Invalid("The message is not UTF-8 text; convert it, or send a file's path.") from None


def _describe(message: Json) -> str:
    said = f"{message['id']}: {message['outcome'].replace('_', ' ')}"
    if message["condition"] and message["detail"] and message["outcome"] != "already_queued":
        return f"{said} for {message['to']}. {message['detail']}"
    if condition := message["condition"]:
        return f"{said} for {message['to']}; {WAITS[condition]} ({condition})"
    return (
        f"{said} to {message['to']}"
        if message["outcome"] in ("delivered", "shown")
        else f"{said} ({message['detail']})"
    )


# A message may well start with a dash, or mention `-h`.
@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]})
@agent_argument
@click.argument("text", metavar="TEXT|-", nargs=-1, required=True)
@click.option("--priority", is_flag=True, help="Go to the head of the queue.")
@click.option("--expires", metavar="TIME", help="Give up after, say, 10m.")
@click.option("--key", help="A repeat with this key is dropped.")
@json_option
def tell(name: str, text: tuple[str, ...], priority: bool, expires: str | None, key: str | None, as_json: bool) -> None:
    """Send a message to an agent. With -, it is read from standard input."""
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
        raise SystemExit(1)


def _acknowledge(agent: str, ids: Sequence[str]) -> list[Json]:
    path = f"/api/agents/{segment(agent)}/inbox/ack"
    batches = (ids[start : start + 1000] for start in range(0, len(ids), 1000))
    return [item for batch in batches for item in client.call("POST", path, ids=batch)["items"]]


@click.group(invoke_without_command=True)
@whose_option
@click.option("--ack", is_flag=True, help="Acknowledge what is printed.")
@json_option
@click.pass_context
def inbox(context: click.Context, agent: str | None, ack: bool, as_json: bool) -> None:
    """Read and acknowledge the messages that wait for an agent."""
    context.obj = agent = agent or "@me"
    if context.invoked_subcommand:
        return
    items = client.every_item(f"/api/agents/{segment(agent)}/inbox")
    report(as_json, listing(items), "\n\n".join(item["text"] for item in items) or "Nothing waits.")
    if ack:
        sys.stdout.flush()  # Nothing is acknowledged that could not be printed.
        _acknowledge(agent, [item["id"] for item in items])


@inbox.command()
@ids_argument
@whose_option
@json_option
@click.pass_context
def ack(context: click.Context, ids: tuple[str, ...], agent: str | None, as_json: bool) -> None:
    """Mark messages as read, so that they are not pasted. It also ends the hold of an uncertain one."""
    items = _acknowledge(agent or context.obj, ids)
    report(as_json, listing(items), "\n".join(map(_describe, items)))


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def queue(context: click.Context, as_json: bool) -> None:
    """List, cancel and resend waiting messages."""
    if not context.invoked_subcommand:
        context.invoke(list_queue, name=None, as_json=as_json)


@queue.command("list")
@click.argument("name", required=False)
@json_option
def list_queue(name: str | None, as_json: bool) -> None:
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


def _for_each(action: str, ids: Sequence[str], as_json: bool) -> None:
    items, refusals = [], []
    for message_id in ids:
        try:
            items.append(client.call("POST", f"/api/messages/{segment(message_id)}/{action}"))
        except Problem as problem:
            refusals.append(str(problem))
    if items:
        report(as_json, listing(items), "\n".join(map(_describe, items)))
    if refusals:
        raise Problem(" ".join(refusals))


@queue.command()
@ids_argument
@json_option
def cancel(ids: tuple[str, ...], as_json: bool) -> None:
    """Take messages out of the queue."""
    _for_each("cancel", ids, as_json)


@queue.command()
@ids_argument
@json_option
def resend(ids: tuple[str, ...], as_json: bool) -> None:
    """Put uncertain or restored messages back in the queue."""
    _for_each("resend", ids, as_json)


@click.command()
@click.argument("message_id", metavar="ID")
@json_option
def trace(message_id: str, as_json: bool) -> None:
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


COMMANDS = [tell, inbox, queue, trace]
