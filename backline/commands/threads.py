"""The `thread` and `project` commands."""

import time
from collections.abc import Iterator
from typing import Any

import click

from backline import client
from backline.client import Json, segment
from backline.commands import messages
from backline.commands.agents import host_option, runtime_option
from backline.commands.common import (
    TAKES_ANY_TEXT,
    absolute,
    agent_argument,
    json_option,
    listing,
    parse_duration,
    report,
    table,
)
from backline.commands.timeline import _describe as describe_entry
from shared.config import Config
from shared.errors import Problem
from shared.ids import new_id

thread = click.Group("thread", help="Launch, read and arrange threads: lines of work in a project.")
project = click.Group("project", help="The folders that bots may launch threads in.")

text_argument = click.argument("text", metavar="TEXT|-", nargs=-1, required=True)
title_option = click.option("--title", metavar="T", help="Its title, which also gives its name.")
worktree_option = click.option("--worktree", is_flag=True, help="Work on a new branch, in a git worktree.")
model_option = click.option("--model", metavar="M", help="The model; '' for the CLI's default.")
timeout_option = click.option("--timeout", metavar="TIME", default="10m", help="How long to wait; 10m by default.")


@project.command()
@click.argument("folder", default=".", type=click.Path())
@click.option("--name", help="By default, the folder's.")
@host_option
@json_option
def add(folder: str, as_json: bool, **fields: Any) -> None:
    """Register a folder; by default, this one."""
    added = client.call("POST", "/api/projects", path=absolute(folder), caller_host=Config().name, **fields)
    found, already = added["project"], "already " * (added["outcome"] == "exists")
    report(as_json, found, f"{found['dir']} is {already}the project {found['slug']}.")


@project.command("list")
@json_option
def list_projects(as_json: bool) -> None:
    """List the projects."""
    found = client.every_item("/api/projects")
    text = table([("PROJECT", "HOST", "FOLDER"), *((each["slug"], each["host"], each["dir"]) for each in found)])
    report(as_json, listing(found), text if found else "No projects yet. In one's folder, run `backline project add`.")


@project.command()
@click.argument("name")
@json_option
def remove(name: str, as_json: bool) -> None:
    """Take a project off the list. Its folder and threads stay."""
    removed = client.call("DELETE", f"/api/projects/{segment(name)}")
    report(as_json, removed, f"{removed['slug']} is no longer a project. {removed['dir']} is untouched.")


def _path(name: str, rest: str = "") -> str:
    return f"/api/threads/{segment(name)}{rest}"


def _post(path: str, **fields: Any) -> Json:
    return client.call("POST", path, retry_for=messages.RETRY_SECONDS, key=new_id(), **fields)


def _line(each: Json) -> str:
    notes = [word for word in ("pinned", "archived", "merged") if each[word]]
    notes += [f"{label} {each[field]}" for label, field in (("under", "parent"), ("on", "branch")) if each[field]]
    return ", ".join([f"{each['name']}: {each['state'].replace('_', ' ')}", *notes])


@thread.command(context_settings=TAKES_ANY_TEXT)
@text_argument
@click.option("--project", metavar="P", help="Where it works.")
@click.option("--parent", metavar="NAME", help="Make it a subthread of this, in the same project.")
@title_option
@worktree_option
@runtime_option
@model_option
@click.option("--permission-mode", metavar="MODE", help="plan, ask, edits, auto or bypass.")
@json_option
def launch(text: tuple[str, ...], as_json: bool, **fields: Any) -> None:
    """Start a thread with this message."""
    launched = _post("/api/threads", prompt=messages.given_text(text), **fields)
    report(as_json, launched, _line(launched))


def _tree(threads: list[Json]) -> Iterator[tuple[int, Json]]:
    names, children = {each["name"] for each in threads}, dict[str | None, list[Json]]()
    for each in threads:
        children.setdefault(each["parent"] if each["parent"] in names else None, []).append(each)
    stack = [(0, each) for each in reversed(children.get(None, []))]
    while stack:
        yield (top := stack.pop())
        stack += [(top[0] + 1, each) for each in reversed(children.get(top[1]["name"], []))]


@thread.command("list")
@click.option("--project", metavar="P", help="Only this project's.")
@click.option("--archived", is_flag=True, help="The archived ones instead.")
@json_option
def list_threads(as_json: bool, **fields: Any) -> None:
    """List the threads, with subthreads under their parents."""
    found = client.every_item("/api/threads", **fields)
    rows = [
        ("  " * depth + each["name"] + " *" * each["pinned"], each["project"], each["state"], each["launcher"], summary)
        for depth, each in _tree(found)
        for summary in [(each["summary"] or each["title"])[:70]]
    ]
    text = table([("THREAD", "PROJECT", "STATE", "LAUNCHER", "SUMMARY"), *rows])
    report(as_json, listing(found), text if found else "No threads.")


@thread.command()
@agent_argument
@click.option("--lines", "-n", "limit", type=int, metavar="N", help="The last N entries; 20 by default.")
@json_option
def read(name: str, limit: int | None, as_json: bool) -> None:
    """Show a thread's last prompts and replies."""
    found = client.call("GET", _path(name), limit=limit)
    heading = _line(found["thread"]) if found["thread"] else found["name"]
    report(as_json, found, "\n".join([heading, *map(describe_entry, found["items"])]))


@thread.command(context_settings=TAKES_ANY_TEXT)
@agent_argument
@text_argument
@json_option
def send(name: str, text: tuple[str, ...], as_json: bool) -> None:
    """Send a thread a message."""
    sent = _post(_path(name, "/messages"), text=messages.given_text(text))
    report(as_json, sent, messages.describe(sent))


@thread.command()
@agent_argument
@timeout_option
@json_option
def wait(name: str, timeout: str, as_json: bool) -> None:
    """Wait until a thread has finished or needs you, and print its reply."""
    deadline = time.monotonic() + parse_duration(timeout)
    while True:
        left = max(deadline - time.monotonic(), 0)
        found = client.call("GET", _path(name, "/result"), retry_for=left, wait=min(left, 60))
        if not found["timed_out"] or time.monotonic() >= deadline:
            break
    report(as_json, found, found["reply"] or _line(found))
    if found["timed_out"]:
        raise Problem(f"{found['name']} has not finished; wait again, or give a longer --timeout.")


@thread.command()
@agent_argument
@json_option
def interrupt(name: str, as_json: bool) -> None:
    """End a thread's running turn."""
    found = client.call("POST", _path(name, "/interrupt"))
    report(as_json, found, f"{found['name']} " + ("is interrupted." if found["interrupted"] else "was not in a turn."))


def _update(name: str, as_json: bool, **fields: Any) -> None:
    changed = client.call("PATCH", _path(name), **fields)
    report(as_json, changed, _line(changed))


@thread.command("set")
@agent_argument
@title_option
@click.option("--parent", metavar="NAME", help="Its new parent; '' for the top level.")
@click.option("--report/--no-report", default=None, help="Whether its launcher hears of each turn.")
@runtime_option
@model_option
@json_option
def set_thread(name: str, as_json: bool, **fields: Any) -> None:
    """Change a thread. With no option, its title is made anew from its first message."""
    _update(name, as_json, **fields)


def _add_switch(verb: str, summary: str, **fields: bool) -> None:
    @thread.command(verb, help=summary)
    @agent_argument
    @json_option
    def switch(name: str, as_json: bool) -> None:
        _update(name, as_json, **fields)


_add_switch("pin", "Keep a thread at the top of the list.", pinned=True)
_add_switch("unpin", "Undo `pin`.", pinned=False)
_add_switch("archive", "Stop a thread and put it away. Its subthreads stay.", archived=True)
_add_switch("unarchive", "Bring an archived thread back.", archived=False)


@thread.command(context_settings=TAKES_ANY_TEXT)
@agent_argument
@click.argument("text", metavar="[TEXT|-]", nargs=-1)
@title_option
@worktree_option
@json_option
def fork(name: str, text: tuple[str, ...], as_json: bool, **fields: Any) -> None:
    """Start a thread from a copy of a thread's or an agent's conversation."""
    forked = _post(_path(name, "/fork"), prompt=messages.given_text(text) if text else None, **fields)
    report(as_json, forked, _line(forked))


@thread.command(context_settings=TAKES_ANY_TEXT)
@agent_argument
@text_argument
@timeout_option
@json_option
def aside(name: str, text: tuple[str, ...], timeout: str, as_json: bool) -> None:
    """Ask a side question about a conversation, which neither hears it nor waits for it."""
    deadline = time.monotonic() + parse_duration(timeout)
    asked = _post(_path(name, "/aside"), text=messages.given_text(text))
    answer = messages._reply({"id": asked["message_id"]}, deadline, "")
    if answer["reply"] is None:
        late = time.monotonic() >= deadline
        raise Problem(
            f"There is no answer yet; see `backline thread read {asked['name']}`." if late else answer["why_not"]
        )
    report(as_json, answer, answer["reply"])


@thread.command(context_settings=TAKES_ANY_TEXT)
@agent_argument
@click.argument("text", metavar="@BOT|'>THREAD'|%PROJECT... [NOTE]", nargs=-1, required=True)
@json_option
def give(name: str, text: tuple[str, ...], as_json: bool) -> None:
    """Hand a conversation to others. With no note, it goes ahead of their next message."""
    given = _post(_path(name, "/give"), text=messages.given_text(text))
    report(
        as_json, given, f"Given to {', '.join(given['to'])}" + ", ahead of the next message" * (not given["started"])
    )


@thread.command()
@agent_argument
@json_option
def delete(name: str, as_json: bool) -> None:
    """Stop a thread and forget it. Its worktree goes only if that loses nothing."""
    removed = client.call("DELETE", _path(name))
    report(as_json, removed, f"{removed['name']} is deleted. {removed['kept'] or ''}".strip())


COMMANDS: list[click.Command] = [thread, project]
