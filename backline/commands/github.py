"""issue, events and github."""

import re
import sys
from urllib.parse import urlsplit

import click

from backline import client
from backline.client import Json
from backline.commands.common import TAKES_ANY_TEXT, json_option, listing, local_time, report, table
from backline.commands.owner import owners_config, store_secret
from shared import secrets
from shared.errors import Invalid, NotFound, SignInNeeded
from shared.ids import new_id
from shared.limits import MAX_TEXT_BYTES

issue = click.Group("issue", help="Hand work to agents through GitHub's issues.")
github = click.Group("github", help="Connect the hub to GitHub.")
key_option = click.option("--key", help="A repeat with this key writes nothing twice.")

RETRY_SECONDS = 15  # Long enough for the hub to restart.


def _text(given: str) -> str:
    try:
        return sys.stdin.buffer.read(MAX_TEXT_BYTES).decode("utf-8-sig") if given == "-" else given
    except UnicodeDecodeError:
        raise Invalid("The text is not UTF-8; convert it first.") from None


def _joined(words: tuple[str, ...]) -> str:
    if option := next((word for word in words if re.fullmatch(r"--?[a-z][\w=-]*", word)), None):
        raise Invalid(f"There is no option {option}; if it is part of the text, put the whole text in quotes.")
    return _text(" ".join(words))


def _split(values: tuple[str, ...]) -> list[str]:
    return [part.strip() for value in values for part in value.split(",") if part.strip()]


def _write(path: str, as_json: bool, did: str, key: str | None, **fields: object) -> None:
    done = client.call("POST", path, retry_for=RETRY_SECONDS, key=key or new_id(), **fields)
    held = "held. " * (done["outcome"] == "held")
    report(as_json, done, f"{done['id']}: {did} {done['url']}" + f"\n{held}{done['detail']}" * bool(done["detail"]))


@issue.command()
@click.argument("title")
@click.option("--for", "--to", "to", metavar="AGENT", multiple=True, help="Who is to do it.")
@click.option("--body", metavar="TEXT|-", default="", help="Its description; - reads standard input.")
@click.option("--repo", metavar="OWNER/NAME", help="By default that agent's repository, or else yours.")
@click.option("--label", "labels", multiple=True, help="Another label.")
@click.option("--blocking", is_flag=True, help="Someone waits for it, so it goes first.")
@key_option
@json_option
def create(
    title: str,
    to: tuple[str, ...],
    body: str,
    repo: str | None,
    labels: tuple[str, ...],
    blocking: bool,
    key: str | None,
    as_json: bool,
) -> None:
    """Open an issue, with the labels that route it."""
    fields = {"title": title, "body": _text(body), "to": _split(to), "labels": _split(labels)}
    _write("/api/issues", as_json, "opened", key, repo=repo, blocking=blocking, **fields)


@issue.command(context_settings=TAKES_ANY_TEXT)
@click.argument("reference", metavar="ISSUE")
@click.argument("words", metavar="TEXT|-", nargs=-1, required=True)
@key_option
@json_option
def comment(reference: str, words: tuple[str, ...], key: str | None, as_json: bool) -> None:
    """Comment on an issue or a pull request.

    ISSUE is 42, acme/app#42 or a URL.
    """
    _write("/api/issues/comment", as_json, "commented", key, issue=reference, text=_joined(words))


@issue.command(context_settings=TAKES_ANY_TEXT)
@click.argument("reference", metavar="[ISSUE]", required=False)
@click.argument("words", metavar="[TEXT|-]", nargs=-1)
@click.option("--to", "--for", "to", metavar="AGENT", help="Hand it to this agent, and leave it open.")
@key_option
@json_option
def done(reference: str | None, words: tuple[str, ...], to: str | None, key: str | None, as_json: bool) -> None:
    """Close an issue or hand it over, with a last comment. The next one follows."""
    did = f"handed to {to}" if to else "closed"
    _write("/api/issues/done", as_json, did, key, issue=reference, text=_joined(words), to=to)


@issue.command("list")
@click.option("--for", "agent", metavar="AGENT", help="Only this agent's.")
@click.option("--repo", metavar="OWNER/NAME", help="Instead, all that is open in this repository.")
@json_option
def list_issues(agent: str | None, repo: str | None, as_json: bool) -> None:
    """List each agent's issues, in the order that it gets them."""
    items = client.call("GET", "/api/issues", agent=agent, repo=repo)["items"]
    rows = [
        (each["id"], each["agent"], each["place"], "(not shown)" if each["title"] is None else _line(each["title"]))
        for each in items
    ]
    nothing = "No issue is open there." if repo else "No issue is queued. With --repo, this lists a repository's."
    report(as_json, listing(items), table([("ISSUE", "AGENT", "PLACE", "TITLE"), *rows]) if rows else nothing)


def _line(text: str) -> str:
    return " ".join(text.split())


def headline(event: Json) -> str:
    by = f" by {event['actor']}" * bool(event["actor"])
    return _line(f"{local_time(event['at'])} {event['subject']} {event['kind']}{by}: {event['outcome']}")


def repository_lines(repositories: list[Json]) -> list[str]:
    """For `status`. A team that hears nothing from GitHub is shown nothing of it."""
    if not any(each["last_event"] for each in repositories):
        return []
    rows = [(each["name"], headline(each["last_event"]) if each["last_event"] else "none yet") for each in repositories]
    return ["", table([("REPOSITORY", "LAST EVENT"), *rows])]


def _describe(event: Json) -> str:
    lines = [f"{event['id']}  {headline(event)} ({', '.join(event['ways'])})"]
    for each in event["recipients"]:
        fate = each["note"] or f"{each['message']} {each['outcome'] or ''}".strip()
        lines.append(f"  to {each['agent']} ({each['why']}): {fate}")
    lines += [f"  {event['reason']}"] * bool(event["reason"])
    if event["outcome"] == "held" and event["text"] is not None:
        lines += [f"  | {line}" for line in event["text"].splitlines()]
        lines.append(f"  backline events release {event['id']}, or drop {event['id']}")
    return "\n".join(lines)


@click.group(invoke_without_command=True)
@click.option("--repo", metavar="OWNER/NAME", help="Only this repository's.")
@click.option("--held", is_flag=True, help="Only what waits for you, with its text.")
@click.option("--limit", "-n", type=int, default=20, help="How many; 20 by default.")
@json_option
@click.pass_context
def events(context: click.Context, repo: str | None, held: bool, limit: int, as_json: bool) -> None:
    """Show what came from GitHub, who got it, and why."""
    if not context.invoked_subcommand:
        page = client.call("GET", "/api/events", scope=repo, outcome="held" if held else None, limit=limit)
        lines = ["Older ones are left out; raise --limit."] * bool(page["next"])
        lines += map(_describe, reversed(page["items"]))
        report(as_json, page, "\n".join(lines) or ("Nothing is held." if held else "No events yet."))


def _decide(verb: str, ids: tuple[int, ...], as_json: bool) -> None:
    items = [client.call("POST", f"/api/events/{event_id}/{verb}") for event_id in ids]
    report(as_json, listing(items), "\n".join(map(_describe, items)))


@events.command()
@click.argument("ids", metavar="ID...", type=int, nargs=-1, required=True)
@json_option
def release(ids: tuple[int, ...], as_json: bool) -> None:
    """Let a stranger's issue, comment or review through."""
    _decide("release", ids, as_json)


@events.command()
@click.argument("ids", metavar="ID...", type=int, nargs=-1, required=True)
@json_option
def drop(ids: tuple[int, ...], as_json: bool) -> None:
    """Drop it. No agent is told."""
    _decide("drop", ids, as_json)


@github.command()
@json_option
def login(as_json: bool) -> None:
    """Give the hub the token that `gh` is signed in with."""
    import subprocess

    owners_config()
    host = urlsplit(client.call("GET", "/api/settings/github.api_url")["value"]).netloc.removeprefix("api.")
    try:
        found = subprocess.run(
            ["gh", "auth", "token", "--hostname", host], capture_output=True, text=True, env=secrets.without_secrets()
        )
    except OSError:
        raise NotFound("`gh` is not installed; make a token, and run `backline secrets set GITHUB_TOKEN`.") from None
    if found.returncode or not found.stdout.strip():
        raise SignInNeeded(f"`gh` has no token for {host}; run `gh auth login --hostname {host}` first.")
    store_secret("GITHUB_TOKEN", found.stdout.strip())
    report(as_json, {"host": host, "set": True}, f"The hub now uses gh's token for {host}.")


COMMANDS: list[click.Command] = [issue, events, github]
