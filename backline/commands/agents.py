"""status, and the `agent` commands."""

import os
from pathlib import Path

import click

from backline import client
from backline.client import Json, segment
from backline.commands.common import agent_argument, json_option, listing, report, table, wrapped
from shared.config import Config
from shared.errors import Conflict, Invalid

agent = click.Group("agent", help="Start, stop, inspect and change agents.")

folder_option = click.option("--dir", "folder", metavar="D", type=click.Path(), help="The agent's folder.")
host_option = click.option("--host", metavar="H", help="The machine it runs on.")
runtime_option = click.option("--runtime", metavar="R", help="Such as claude, codex or shell.")
inbox_only_option = click.option(
    "--inbox-only/--no-inbox-only", default=None, help="No session: it reads `backline inbox`."
)


def _path(name: str) -> str:
    return f"/api/agents/{segment(name)}"


def _absolute(folder: str | None) -> str | None:
    if folder is None or folder.startswith("~"):  # That is the home on the agent's own host.
        return folder
    try:
        return str(Path(folder).absolute())
    except OSError:
        raise Invalid(f"The folder {folder} cannot be found; change to one that exists.") from None


def _state(agent: Json) -> str:
    if agent["host_away"]:
        return f"away ({agent['host']})"
    return (
        "inbox only" if agent["inbox_only"] else agent["state"] + (f" ({agent['reason']})" if agent["reason"] else "")
    )


def _need(agent: Json) -> str | None:
    """What the person must do for this agent. Deaths and uncertain deliveries are alerts."""
    attach = f"`backline agent attach {agent['name']}`"
    if agent["state"] == "waiting_for_human":
        return f"{agent['detail']} Answer it with {attach}."
    if agent["state"] == "blocked":
        return f"It is blocked: {agent['detail']} Prompt it with {attach} once that has passed."
    if agent["condition"] == "unattended_copy_mode":
        return f"Its pane was left in copy mode. Run {attach} and press q."
    if agent["condition"] == "unknown" and not agent["host_away"]:
        return f"{agent['evidence'][-1]} Look with {attach}."
    return None


def _table(agents: list[Json]) -> str:
    if not agents:
        return "No agents yet. In a project's folder, run `backline agent start`."
    rows = [
        (
            each["name"],
            each["runtime"],
            _state(each),
            "held" if each["held_by"] else each["condition"],
            each["waiting"],
            each["repo"] or each["dir"],
        )
        for each in agents
    ]
    return table([("AGENT", "RUNTIME", "STATE", "DELIVERY", "WAITING", "PROJECT"), *rows])


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show every agent, and what needs you."""
    agents, alerts = client.every_item("/api/agents"), client.every_item("/api/alerts")
    needs = [alert["text"] for alert in alerts]
    needs += [f"{each['name']}: {need}" for each in agents if (need := _need(each))]
    text = "\n".join([_table(agents), *(["\nNeeds you:"] if needs else []), *(wrapped(need, "- ") for need in needs)])
    report(as_json, {"agents": agents, "alerts": alerts, "needs_you": needs}, text)


@agent.command()
@click.argument("name", required=False)
@folder_option
@host_option
@runtime_option
@inbox_only_option
@json_option
def start(folder: str | None, as_json: bool, **wanted: str | bool | None) -> None:
    """Start an agent in this folder, or a known one from anywhere.

    NAME is the folder's name by default.
    """
    here = {"dir": _absolute(folder), "cwd": _absolute("."), "caller_host": Config().name}
    started = client.call("POST", "/api/agents", retry_for=0, **here, **wanted)
    state = "ready" if started["state"] == "idle" else _state(started)
    facts = ", ".join(filter(None, [None if started["inbox_only"] else started["runtime"], started["repo"]]))
    lines = [
        f"{started['name']}: {state}" + (f" ({facts})" if facts else ""),
        started["new"] and f"It is a new agent, in {started['dir']}.",
        _need(started),
    ]
    report(as_json, started, "\n".join(filter(None, lines)))


@agent.command()
@agent_argument
@json_option
def stop(name: str, as_json: bool) -> None:
    """End an agent's session. Its messages keep waiting."""
    stopped = client.call("POST", f"{_path(name)}/stop")
    report(as_json, stopped, f"{stopped['name']}: stopped")


@agent.command()
@agent_argument
def attach(name: str) -> None:
    """Open an agent's terminal. Leave it running with Ctrl-b, then d."""
    found = client.call("GET", _path(name))
    if not found["pane"]:
        raise Conflict(f"{found['name']} is not running; run `backline agent start {found['name']}`.")
    if (config := Config()).under_compose:
        from backline.compose.docker import Container
        from backline.compose.link import Link

        if (link := Link.of(config)).terminal == "container":
            tmux = ["tmux", "-S", found["tmux_socket"], "attach-session", "-t", found["pane"]]
            Container(link.project, "terminal").enter(*tmux)
    if not Path(found["tmux_socket"]).exists():
        raise Conflict(f"{found['name']} runs on {found['host']}; run this command there.")
    if not os.isatty(0):
        raise Conflict("Attaching needs a terminal; run this in one, or use `backline agent inspect`.")
    if os.environ.get("TMUX", "").rsplit(",", 2)[0] == found["tmux_socket"]:
        verb = "switch-client"
    else:
        verb = "attach-session"
        os.environ.pop("TMUX", None)  # tmux refuses to nest while this is set.
    os.execvp("tmux", ["tmux", "-S", found["tmux_socket"], verb, "-t", found["pane"]])


@agent.command("list")
@json_option
def list_agents(as_json: bool) -> None:
    """List the agents."""
    agents = client.every_item("/api/agents")
    report(as_json, listing(agents), _table(agents))


@agent.command()
@agent_argument
@json_option
def inspect(name: str, as_json: bool) -> None:
    """Show an agent's state, and the evidence for it."""
    found = client.call("GET", _path(name))
    shown = {**found, "watches": ", ".join(found["watches"])}
    fields = ("name", "state", "reason", "detail", "condition", "waiting", "held_by", "runtime", "inbox_only")
    places = ("dir", "repo", "watches", "host", "tmux_socket", "pane")
    rows = [(field, shown[field]) for field in (*fields, *places) if shown[field]]
    rows += [("" if number else "evidence", line) for number, line in enumerate(found["evidence"])]
    report(as_json, found, table(rows))


@agent.command("set")
@agent_argument
@click.option("--name", "rename", metavar="NEW", help="Rename it. It keeps its queue.")
@folder_option
@host_option
@runtime_option
@click.option("--repo", metavar="OWNER/NAME", help="The repository it owns; '' for none.")
@inbox_only_option
@json_option
def set_agent(name: str, folder: str | None, as_json: bool, **changes: str | bool | None) -> None:
    """Change an agent's name, folder, runtime or repository."""
    changed = client.call("PATCH", _path(name), retry_for=0, dir=_absolute(folder), **changes)
    report(as_json, changed, _table([changed]))


@agent.command()
@click.argument("words", metavar="[NAME] REPO...", nargs=-1, required=True)
@click.option("--remove", is_flag=True, help="Stop watching them.")
@json_option
def watch(words: tuple[str, ...], remove: bool, as_json: bool) -> None:
    """Have an agent watch other repositories. An agent may leave its own name out."""
    name, *repos = ["@me", *words] if "/" in words[0] else words
    if not repos:
        raise Invalid(f"Name a repository too: `backline agent watch {name} OWNER/NAME`.")
    changed = client.call("POST", f"{_path(name)}/watches", repos=repos, remove=remove)
    report(as_json, changed, f"{changed['name']} watches {', '.join(changed['watches']) or 'nothing'}")


@agent.command()
@agent_argument
@json_option
def forget(name: str, as_json: bool) -> None:
    """Remove a stopped agent, and cancel what waits for it."""
    gone = client.call("DELETE", _path(name))
    report(as_json, gone, f"{gone['name']}: forgotten; waiting messages cancelled: {gone['cancelled']}")


COMMANDS = [status, agent]
