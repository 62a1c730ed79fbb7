"""alerts, notify and told."""

import sys

import click

from backline import client
from backline.client import Json
from backline.commands.common import json_option, local_time, report, table, wrapped
from backline.commands.reports import ago

_STATES = {
    "held": "held while you use the agent",
    "seen": "you were at the agent",
    "gathered": "waits for a summary",
    "summarised": "in a summary",
    "over": "dealt with before it was sent",
    "quiet": "for the webhook alone",
}


def _describe(notice: Json) -> str:
    said = notice["text"].partition("\n")[0]
    fates = [_STATES[notice["state"]]] if notice["state"] in _STATES else []
    fates += [
        f"{post['channel']}: {post['state']}" + (f" ({post['detail']})" if post["detail"] else "")
        for post in notice["channels"]
    ]
    line = f"{local_time(notice['at'])}  {notice['title']}: {said if len(said) <= 100 else said[:99] + '…'}"
    return line + f"\n{'':21}{'; '.join(fates)}" * bool(fates)


@click.command()
@click.option("--limit", type=click.IntRange(1, 1000), default=20, help="How many past alerts; 20 by default.")
@json_option
def alerts(limit: int, as_json: bool) -> None:
    """Show what still needs you, and what became of recent alerts."""
    standing, asks = client.every_item("/api/alerts"), client.every_item("/api/asks")
    recent = client.call("GET", "/api/alerts/history", limit=limit)["items"]
    needs = [alert["text"] for alert in standing]
    needs += [f"{ask['agent']} waits with a {ask['kind']}; see `backline asks {ask['agent']}`." for ask in asks]
    lines = ["Needs you:", *(wrapped(need, "- ") for need in needs)] if needs else ["Nothing needs you."]
    lines += ["", "Recent:", *map(_describe, recent)] if recent else []
    report(as_json, {"items": standing, "next": None, "asks": asks, "recent": recent}, "\n".join(lines))


@click.group()
def notify() -> None:
    """Try the alert channels, or as an agent, alert the owner."""


@notify.command()
@json_option
def test(as_json: bool) -> None:
    """Send a test alert through every channel."""
    tried = client.call("POST", "/api/notify/test")
    report(as_json, tried, table([(post["channel"], post["state"], post["detail"]) for post in tried["items"]]))
    states = {post["state"] for post in tried["items"]}
    if "failed" in states or states == {"off"}:
        sys.exit(1)


@notify.command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option("--reason", required=True, metavar="WHY", help="needs_you, done, reminder or digest.")
@json_option
def person(words: tuple[str, ...], reason: str, as_json: bool) -> None:
    """Alert the owner, from an agent's pane."""
    sent = client.call("POST", "/api/notify", text=" ".join(words), reason=reason)
    report(as_json, sent, f"{sent['id']}: raised" if sent["id"] else "The owner has turned this kind of alert off.")


@click.group()
def told() -> None:
    """What the owner has already been told."""


@told.command()
@click.argument("words", metavar="[TEXT]", nargs=-1)
@click.option("--key", help="The topic's key.")
@click.option("--days", metavar="N", help="How far back; 7 by default, 30 at most.")
@json_option
def check(words: tuple[str, ...], key: str | None, days: str | None, as_json: bool) -> None:
    """Look for a record with this key, or with like words."""
    found = client.call("GET", "/api/told", text=" ".join(words) or None, key=key, days=days)
    rows = [
        (ago(each["ago"]), each["bot"], each["channel"], each["key"], " ".join(each["text"].split()))
        for each in found["matches"]
    ]
    report(as_json, found, f"Already told:\n{table(rows)}" if rows else "Not told yet.")


@told.command()
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@click.option("--key", help="The topic's key; by default, the first eight words.")
@click.option("--channel", metavar="HOW", help="alert, digest, room, chat, email or other.")
@json_option
def mark(words: tuple[str, ...], key: str | None, channel: str | None, as_json: bool) -> None:
    """Record that the owner has been told this."""
    marked = client.call("POST", "/api/told", text=" ".join(words), key=key, channel=channel)
    report(as_json, marked, f"{marked['key']}: recorded")


COMMANDS = [alerts, notify, told]
