"""tell, inbox, queue and trace."""

import os
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import click

from backline import client
from backline.client import Json, segment
from backline.commands.common import (
    TAKES_ANY_TEXT,
    agent_argument,
    json_option,
    listing,
    parse_duration,
    printable,
    report,
    table,
)
from shared.errors import Invalid, Problem, TooLarge, TryLater
from shared.ids import new_id
from shared.limits import MAX_TEXT_BYTES, TEXT_TOO_LARGE
from shared.waits import WAITS

ids_argument = click.argument("ids", metavar="ID...", nargs=-1, required=True)
whose_option = click.option("--agent", metavar="NAME", help="Whose inbox; by default your own.")

RETRY_SECONDS = 6  # Longer than the hub takes to answer 503, or there would be no second try.


def given_text(words: tuple[str, ...]) -> str:
    if len(words) > 1 and (option := next((word for word in words if word.startswith("--")), None)):
        raise Invalid(f"There is no option {option}; if it is part of the message, put the message in quotes.")
    data = sys.stdin.buffer.read(MAX_TEXT_BYTES + 1) if words == ("-",) else os.fsencode(" ".join(words))
    if len(data) > MAX_TEXT_BYTES:
        raise TooLarge(TEXT_TOO_LARGE)
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise Invalid("The message is not UTF-8 text; convert it, or send a file's path.") from None


def describe(message: Json) -> str:
    said = f"{message['id']}: {message['outcome'].replace('_', ' ')}"
    if message["condition"] and message["detail"] and message["outcome"] != "already_queued":
        return f"{said} for {message['to']}. {message['detail']}"
    if message["outcome"] == "offered":
        return f"{said} to {message['to']}'s running turn; `backline trace {message['id']}` says if it was taken"
    if condition := message["condition"]:
        return f"{said} for {message['to']}; {WAITS[condition]} ({condition})"
    return (
        f"{said} to {message['to']}"
        if message["outcome"] in ("delivered", "shown")
        else f"{said} ({message['detail']})"
    )


@click.command(context_settings=TAKES_ANY_TEXT)
@agent_argument
@click.argument("text", metavar="TEXT|-", nargs=-1, required=True)
@click.option("--priority", is_flag=True, help="Go to the head of the queue.")
@click.option("--steer", is_flag=True, help="Join its running turn. It is never queued.")
@click.option("--wait", is_flag=True, help="Print the reply to this message.")
@click.option("--timeout", metavar="TIME", help="How long --wait waits; 10m by default.")
@click.option("--expires", metavar="TIME", help="Give up after, say, 10m.")
@click.option("--key", help="A repeat with this key is dropped.")
@json_option
def tell(
    name: str,
    text: tuple[str, ...],
    wait: bool,
    timeout: str | None,
    expires: str | None,
    key: str | None,
    as_json: bool,
    **manner: bool,
) -> None:
    """Send a message to an agent, to tag:TAG or to all. With -, it is read from standard input."""
    if timeout is not None and not wait:
        raise Invalid("--timeout goes with --wait; to give up on delivery, use --expires.")
    deadline, key = time.monotonic() + parse_duration(timeout or "10m"), key or new_id()
    fields = {"text": given_text(text), "expires": None if expires is None else parse_duration(expires), **manner}
    group, colon, tag = name.strip().lower().partition(":")
    several = (group, colon) in (("all", ""), ("tag", ":"))
    path, to = ("/api/broadcasts", {"tag": tag if colon else None}) if several else ("/api/messages", {"to": name})
    try:
        sent = client.call("POST", path, retry_for=RETRY_SECONDS, key=key, **to, **fields)
    except TryLater as error:
        raise TryLater(f"{error} To try again with no risk of a repeat, add `--key {key}`.") from None
    receipts = sent["items"] if several else [sent]
    if wait:
        _print_replies([each | _reply(each, deadline, key) for each in receipts], several, as_json)
        return
    if not several and sent["outcome"] == "stored" and sent["condition"] in ("ready", "settling"):
        with suppress(Problem):  # It is stored either way.
            latest = client.call("GET", f"/api/messages/{sent['id']}", wait=1)
            sent.update({field: latest[field] for field in sent})
    report(as_json, sent, "\n".join(map(describe, receipts)))
    if all(each["outcome"] in ("failed", "not_taken", "cancelled") for each in receipts):
        raise SystemExit(1)


def _reply(receipt: Json, deadline: float, key: str) -> Json:
    while True:
        left = max(deadline - time.monotonic(), 0)
        found = {"reply": None, "why_not": None}
        with suppress(TryLater):  # The hub may be restarted meanwhile.
            found = client.call("GET", f"/api/messages/{receipt['id']}/reply", retry_for=left, wait=min(left, 60))
        if found["reply"] is not None or found["why_not"]:
            return found | {"condition": None}
        if time.monotonic() >= deadline:
            return found | {"why_not": f"The time is up. To wait longer, repeat the command with `--key {key}`."}


def _print_replies(replies: list[Json], several: bool, as_json: bool) -> None:
    texts = [f"{each['to']}: " * several + each["reply"] for each in replies if each["reply"] is not None]
    if texts or as_json:
        report(as_json, listing(replies) if several else replies[0], "\n\n".join(texts))
    if missing := [each for each in replies if each["reply"] is None]:
        raise Problem(
            printable(" ".join(f"{each['to']} has not replied to {each['id']}. {each['why_not']}" for each in missing))
        )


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
    report(as_json, listing(items), "\n".join(map(describe, items)))


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def queue(context: click.Context, as_json: bool) -> None:
    """List, cancel, resend and release waiting messages."""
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
        report(as_json, listing(items), "\n".join(map(describe, items)))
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


@queue.command()
@ids_argument
@json_option
def release(ids: tuple[str, ...], as_json: bool) -> None:
    """Let through messages that the hop bound holds."""
    _for_each("release", ids, as_json)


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
    report(as_json, message, f"{describe(message)}\n«{message['preview']}»\n\n{table(rows)}")


COMMANDS = [tell, inbox, queue, trace]
