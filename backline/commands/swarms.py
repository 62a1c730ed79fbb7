"""The `swarm` commands."""

from typing import Any

import click

from backline import client
from backline.client import Json
from backline.commands.common import TAKES_ANY_TEXT, absolute, json_option, listing, report, table
from backline.commands.messages import RETRY_SECONDS, describe, given_text
from shared.config import Config
from shared.errors import Invalid
from shared.ids import new_id

swarm = click.Group("swarm", help="Several agents on one issue, in a worktree of their own.")


def _path(name: str) -> str:
    return f"/api/swarms/{client.segment(name)}"


def _members(specs: tuple[str, ...], briefs: tuple[str, ...], mode: tuple[str, ...]) -> list[Json]:
    members: list[Json] = [
        {field: value for field, value in zip(("role", "runtime", "model"), spec.split(":", 2), strict=False) if value}
        for spec in specs
    ]
    for option, field, given in (("--brief", "brief", briefs), ("--permission-mode", "permission_mode", mode)):
        for role, equals, value in (each.partition("=") for each in given):
            named = [each for each in members if each.get("role", "").lower() == role.strip().lower()]
            if not equals or not named:
                raise Invalid(f"Write {option} as ROLE=…, for a role that is given with --member.")
            for member in named:
                member[field] = value
    return members


def _status(found: Json) -> str:
    title = f" “{found['title']}”" if found["title"] else ""
    lines = [f"{found['name']}: {found['state']}, on {found['issue']}{title}. {found['why'] or ''}".rstrip()]
    place = f"{found['dir']} on {found['host']}, branch {found['branch']}"
    unsaved = [f"  {each}" for each in found["unsaved"]]
    if found["state"] != "ended":
        lines += [f"Worktree: {place}", *unsaved]
    elif unsaved:
        again = f"Once that is pushed or deleted, `backline swarm disband {found['name']}` removes them."
        lines += [f"Its worktree and branch are kept: {place}", *unsaved, again]
    else:
        lines.append("Its worktree and branch are gone; they held nothing that is not elsewhere.")
    if members := found["members"]:
        rows = [[each[field] for field in ("name", "role", "runtime", "state", "waiting")] for each in members]
        lines.append(table([("MEMBER", "ROLE", "RUNTIME", "STATE", "QUEUED"), *rows]))
    lines += [
        f"{each['name']} is asking something; see `backline agent attach {each['name']}`."
        for each in members
        if each["state"] == "waiting_for_human"
    ]
    return "\n".join(lines)


@swarm.command()
@click.argument("issue")
@click.option(
    "--member", "-m", "specs", metavar="ROLE[:RUNTIME[:MODEL]]", multiple=True,
    help="Repeat it for each. By default, a builder and a reviewer join the coordinator.",
)  # fmt: skip
@click.option("--runtime", help="For the coordinator and members that name none.")
@click.option("--brief", "briefs", metavar="ROLE=TEXT", multiple=True, help="In place of that role's own brief.")
@click.option("--permission-mode", "modes", metavar="ROLE=MODE", multiple=True, help="As for `agent start`.")
@click.option("--name", help="By default, the repository's name and the issue's number.")
@click.option("--dir", "folder", metavar="FOLDER", help="The checkout, if it is not this folder or its owner's.")
@click.option("--base", metavar="REF", help="Where the branch starts; by default, the checkout's HEAD.")
@click.option("--host", help="The host that has the checkout.")
@json_option
def create(
    specs: tuple[str, ...],
    briefs: tuple[str, ...],
    modes: tuple[str, ...],
    folder: str | None,
    as_json: bool,
    **wanted: Any,
) -> None:
    """Start a swarm on ISSUE: 42, owner/name#42, or its URL."""
    here: Json = {"dir": absolute(folder), "cwd": absolute("."), "caller_host": Config().name}
    made = client.call("POST", "/api/swarms", members=_members(specs, briefs, modes), **here, **wanted)
    unread = "\nThe hub has no GitHub token that works, so the coordinator is told to read the issue itself."
    report(as_json, made, _status(made) + unread * (made["title"] is None))


@swarm.command("list")
@json_option
def list_swarms(as_json: bool) -> None:
    """List the swarms."""
    swarms = client.every_item("/api/swarms")
    rows = [
        (each["name"], each["issue"], each["state"], len(each["members"]), "; ".join(each["unsaved"]))
        for each in swarms
    ]
    text = table([("SWARM", "ISSUE", "STATE", "MEMBERS", "UNSAVED"), *rows])
    report(as_json, listing(swarms), text if swarms else "No swarms; start one with `backline swarm create ISSUE`.")


@swarm.command()
@click.argument("name", required=False)
@json_option
@click.pass_context
def status(context: click.Context, name: str | None, as_json: bool) -> None:
    """Show a swarm's members, and what is not yet pushed.

    With no NAME, a member sees its own swarm, and anyone else the list."""
    if not name and (agent := Config().agent):
        swarms = client.every_item("/api/swarms")
        name = next((each["name"] for each in swarms if agent in [one["name"] for one in each["members"]]), None)
    if name:
        found = client.call("GET", _path(name))
        report(as_json, found, _status(found))
    else:
        context.invoke(list_swarms, as_json=as_json)


@swarm.command(context_settings=TAKES_ANY_TEXT)
@click.argument("name")
@click.argument("words", metavar="TEXT|-", nargs=-1, required=True)
@click.option("--to", metavar="ROLE|all", help="By default, the coordinator.")
@click.option("--priority", is_flag=True, help="Go to the head of the queue.")
@json_option
def tell(name: str, words: tuple[str, ...], to: str | None, priority: bool, as_json: bool) -> None:
    """Send a message to a swarm's coordinator, to a role or to all."""
    message: Json = {"text": given_text(words), "to": to, "priority": priority, "key": new_id()}
    sent = client.call("POST", f"{_path(name)}/messages", retry_for=RETRY_SECONDS, **message)
    report(as_json, sent, "\n".join(map(describe, sent["items"])))


@swarm.command()
@click.argument("name")
@json_option
def disband(name: str, as_json: bool) -> None:
    """Stop and forget a swarm's members.

    Its worktree and branch are removed only if all of their work is elsewhere too."""
    ended = client.call("POST", f"{_path(name)}/disband")
    later = "\nIt ends by itself once its host answers." * (ended["state"] != "ended")
    report(as_json, ended, _status(ended) + later)


COMMANDS = [swarm]
