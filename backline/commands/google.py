"""google, and `agent subscribe`, `unsubscribe` and `subscriptions`."""

import json
import select
import sys
from typing import BinaryIO
from urllib.parse import urlsplit

import click

from backline import client
from backline.client import Json, segment
from backline.commands.common import TAKES_ANY_TEXT, agent_argument, agent_path, json_option, listing, report, table
from backline.commands.messages import RETRY_SECONDS, given_text
from backline.commands.owner import owners_config, read_secret
from shared.errors import Invalid

PATH = "/api/google"
TOOLS = [f"gmail_{each}" for each in ("search", "read", "draft", "send")]
TOOLS += [f"calendar_{each}" for each in ("events", "create", "update", "delete")]

google = click.Group("google", help="Connect Gmail and Calendar.")
account_option = click.option("--account", metavar="ADDRESS", help="By default, the first account.")
tools_argument = click.argument("tools", nargs=-1, type=click.Choice(["gmail", "calendar"], case_sensitive=False))


def _accounts(items: list[Json]) -> str:
    def state(account: Json) -> str:
        return "expired; run `backline google connect`" if account["expired"] else "default" * account["default"]

    rows = [(each["address"], ", ".join(each["can"]), state(each)) for each in items]
    return table([("ACCOUNT", "CAN", ""), *rows]) if rows else "No account is signed in; run `backline google connect`."


def _client_in(file: BinaryIO) -> Json:
    try:
        whole = json.loads(file.read(65536))
        found = whole.get("installed") or whole.get("web") or whole
        return {"client_id": found["client_id"], "client_secret": found["client_secret"]}
    except (ValueError, KeyError, AttributeError, TypeError):
        raise Invalid(
            "That is not an OAuth client's file; download its JSON from Google Cloud's Clients page."
        ) from None


def _wait(state: str) -> Json:
    """For the browser to reach the hub, or for its address to be pasted."""
    reading = True
    while not (done := client.call("GET", f"{PATH}/sign-ins/{state}", retry_for=RETRY_SECONDS)["items"]):
        if reading and select.select([sys.stdin], [], [], 0)[0]:
            reading = bool(line := sys.stdin.readline())
            try:
                if line.strip():
                    return client.call("POST", f"{PATH}/accounts", address=line)
            except Invalid as problem:  # The sign-in is still open.
                click.echo(str(problem), err=True)
    account: Json = done[0]
    return account


@google.command()
@click.argument("address", required=False)
@click.option("--client", "file", type=click.File("rb"), help="Your OAuth client's JSON file. It is kept.")
@click.option("--client-id", help="In place of the file. The secret is asked for, or read from standard input.")
@click.option("--read-only", is_flag=True, help="Only read mail, which is enough for subscriptions.")
@click.option("--wait/--no-wait", default=None, help="Wait until you have signed in; at a terminal, the default.")
@json_option
def connect(
    address: str | None, file: BinaryIO | None, client_id: str | None, read_only: bool, wait: bool | None, as_json: bool
) -> None:
    """Sign in to an account. With the ADDRESS that a browser elsewhere ended on, finish that sign-in."""
    port = urlsplit(owners_config().url).port
    if address:
        account = client.call("POST", f"{PATH}/accounts", address=address)
    else:
        given = _client_in(file) if file else {}
        if client_id:
            given = {"client_id": client_id, "client_secret": read_secret("Client secret")}
        link = client.call("POST", f"{PATH}/sign-ins", read_only=read_only, port=port, **given)
        steps = f"Within 15 minutes, open this and sign in:\n\n{link['url']}\n\nIf the last page does not load, "
        if not (sys.stdout.isatty() and not as_json if wait is None else wait):
            return report(as_json, link, f"{steps}run `backline google connect 'ITS ADDRESS'`.")
        click.echo(f"{steps}paste its address here.", err=as_json)
        account = _wait(link["state"])
    return report(as_json, account, f"Signed in as {account['address']}: {', '.join(account['can'])}")


@google.command()
@json_option
def accounts(as_json: bool) -> None:
    """List the accounts, the default first."""
    page = client.call("GET", f"{PATH}/accounts")
    report(as_json, page, _accounts(page["items"]))


@google.command()
@click.argument("address", required=False)
@json_option
def signout(address: str | None, as_json: bool) -> None:
    """Sign out of one account, or with no ADDRESS, of all."""
    if address is not None and not address.strip():
        raise Invalid("The address is empty; name an account, or leave it out to sign out of all.")
    page = client.call("DELETE", f"{PATH}/accounts", account=address)
    report(as_json, page, _accounts(page["items"]))


@google.command()
@click.argument("text", metavar="[TEXT|-]", nargs=-1)
@account_option
@json_option
def signature(text: tuple[str, ...], account: str | None, as_json: bool) -> None:
    """Show or set what ends each composed mail. An empty TEXT removes it."""
    if text:
        found = client.call("PUT", f"{PATH}/signature", account=account, text=given_text(text))
    else:
        every = client.call("GET", f"{PATH}/accounts")["items"]
        found = next((each for each in every if not account or each["address"] == account.strip().lower()), {})
        if not found:
            raise Invalid("That account is not signed in; see `backline google accounts`.")
    report(as_json, found, found["signature"] or f"{found['address']} has no signature.")


def _set_grants(name: str, tools: tuple[str, ...], revoke: bool, as_json: bool) -> None:
    now = client.call("POST", f"{agent_path(name)}/google", tools=tools or ["gmail", "calendar"], revoke=revoke)
    note = "It applies at once; a running agent's list of tools changes at `backline agent restart`."
    report(as_json, now, f"{now['agent']} has {' and '.join(now['tools']) or 'no Google tools'}. {note}")


@google.command()
@agent_argument
@tools_argument
@json_option
def grant(name: str, tools: tuple[str, ...], as_json: bool) -> None:
    """Give an agent the Gmail or Calendar tools; with neither named, both."""
    _set_grants(name, tools, False, as_json)


@google.command()
@agent_argument
@tools_argument
@json_option
def revoke(name: str, tools: tuple[str, ...], as_json: bool) -> None:
    """Take them away again."""
    _set_grants(name, tools, True, as_json)


@google.command()
@json_option
def grants(as_json: bool) -> None:
    """List who has which tools."""
    page = client.call("GET", f"{PATH}/grants")
    rows = [(each["agent"], ", ".join(each["tools"])) for each in page["items"]]
    report(as_json, page, table(rows) or "No agent has the Google tools.")


@google.command()
@click.argument("mail", metavar="ID")
@account_option
@click.option("--offset", type=int, help="Continue a long body from here.")
@json_option
def read(mail: str, account: str | None, offset: int | None, as_json: bool) -> None:
    """Read a mail."""
    found = client.call("POST", f"{PATH}/gmail_read", id=mail, account=account, offset=offset)
    lines = [found["warning"], *(f"{name}: {value}" for name, value in found["headers"].items())]
    lines += [*(f"Attachment: {each}" for each in found["attachments"]), "", found["body"]]
    lines += [f"\n(Continue with --offset {found['next_offset']}.)"] * bool(found["next_offset"])
    report(as_json, found, "\n".join(lines))


@google.command("call")
@click.argument("tool", type=click.Choice(TOOLS))
@click.argument("arguments", metavar="[JSON|-]", nargs=-1)
@json_option
def call_tool(tool: str, arguments: tuple[str, ...], as_json: bool) -> None:
    """Use a tool from a shell. It always prints JSON."""
    try:
        fields = {**json.loads(given_text(arguments) if arguments else "{}")}
    except (ValueError, TypeError):
        raise Invalid("""The arguments are not a JSON object; write them like '{"query": "is:unread"}'.""") from None
    report(True, client.call("POST", f"{PATH}/{tool}", **fields), "")


@google.command()
@click.argument("action", metavar="ID")
@json_option
def outcome(action: str, as_json: bool) -> None:
    """Show what came of a mail or a calendar change."""
    found = client.call("GET", f"{PATH}/actions/{segment(action)}")
    report(as_json, found, f"{found['outcome']}: {found['detail']}")


def _subscriptions(items: list[Json]) -> str:
    fields = ("id", "agent", "source", "priority", "filter", "trouble")
    rows = [[each[field] for field in fields] for each in items]
    return table([[field.upper() for field in fields], *rows]) if rows else "There are no subscriptions."


@click.command(context_settings=TAKES_ANY_TEXT)
@click.argument("words", metavar="[NAME] SOURCE FILTER", nargs=-1, required=True)
@click.option("--priority", type=click.Choice(["normal", "high"], case_sensitive=False), default="normal")
@account_option
@json_option
def subscribe(words: tuple[str, ...], priority: str, account: str | None, as_json: bool) -> None:
    """Have an agent hear of new mail (`gmail QUERY`) or feed entries (`feed URL`). It may leave its own name out."""
    if len(words) not in (2, 3):
        raise Invalid(
            "Give a source and one filter, in quotes: `backline agent subscribe NAME gmail 'from:a is:unread'`."
        )
    name, source, wanted = ("@me", *words)[-3:]
    fields: Json = {"source": source, "filter": wanted, "priority": priority, "account": account}
    made = client.call("POST", f"{agent_path(name)}/subscriptions", **fields)
    report(as_json, made, _subscriptions([made]))


@click.command(context_settings=TAKES_ANY_TEXT)
@click.argument("words", metavar="[NAME] ID|SOURCE [FILTER]", nargs=-1, required=True)
@json_option
def unsubscribe(words: tuple[str, ...], as_json: bool) -> None:
    """End a subscription, or with no FILTER, all of that source."""
    if len(words) > 3:
        raise Invalid("Put the filter in quotes, or give the id from `backline agent subscriptions`.")
    unnamed = len(words) == 1 or (len(words) == 2 and words[0].lower() in ("gmail", "feed", "rss", "atom"))
    name, source, *wanted = ("@me", *words) if unnamed else words
    page = client.call("DELETE", f"{agent_path(name)}/subscriptions", source=source, filter=next(iter(wanted), None))
    report(as_json, page, f"Ended:\n{_subscriptions(page['items'])}")


@click.command()
@click.argument("name", required=False)
@json_option
def subscriptions(name: str | None, as_json: bool) -> None:
    """List subscriptions, and what is wrong with any."""
    items = client.every_item("/api/subscriptions", agent=name)
    report(as_json, listing(items), _subscriptions(items))


COMMANDS = [google]
AGENT_COMMANDS = [subscribe, unsubscribe, subscriptions]
