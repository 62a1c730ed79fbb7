"""status, and the `agent` commands."""

import os
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from backline import client
from backline.client import Json
from backline.commands.common import (
    absolute,
    agent_argument,
    agent_path,
    json_option,
    listing,
    local_time,
    report,
    table,
    wrapped,
)
from backline.commands.github import repository_lines
from shared.config import Config
from shared.errors import Conflict, Invalid

agent = click.Group("agent", help="Start, stop, inspect and change agents.")

folder_option = click.option("--dir", "folder", metavar="D", type=click.Path(), help="The agent's folder.")
host_option = click.option("--host", metavar="H", help="The machine it runs on.")
runtime_option = click.option("--runtime", metavar="R", help="Such as claude, codex or shell.")
inbox_only_option = click.option(
    "--inbox-only/--no-inbox-only", default=None, help="No session: it reads `backline inbox`."
)


def launch_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--profile", metavar="P", help="A launch profile; '' for none."),
        click.option("--args", metavar="'WORDS'", callback=_words, help="More arguments for the CLI, in one string."),
        click.option("--permission-mode", metavar="MODE", help="ask (the default), edits, plan, auto or bypass."),
        click.option("--effort", metavar="E", help="Such as low or high."),
        click.option("--model", metavar="M", help="The model; '' for the CLI's default."),
    ):
        command = option(command)
    return command


def _words(context: click.Context, parameter: click.Parameter, text: str | None) -> list[str] | None:
    try:
        return None if text is None else shlex.split(text)
    except ValueError as error:
        raise Invalid(f"--args cannot be split into words ({error}); quote it as for a shell.") from None


def _state(agent: Json) -> str:
    if agent["host_away"]:
        return f"away ({agent['host']})"
    if agent["inbox_only"]:
        return "inbox only"
    notes = [agent["reason"], agent["trouble"] == "stalled" and "stalled"]
    notes += [agent["was_running"] and "was running", agent["restarting"] and "restarting"]
    return str(agent["state"]) + "".join(f" ({note})" for note in notes if note)


def _need(agent: Json) -> str | None:
    """What the person must do for this agent. Deaths and uncertain deliveries are alerts."""
    attach = f"`backline agent attach {agent['name']}`"
    if agent["state"] == "waiting_for_human":
        return f"{agent['detail']} See `backline asks`, or answer it with {attach}."
    if agent["state"] == "blocked" and agent["resets_at"]:
        return f"It is blocked until {local_time(agent['resets_at'])}: {agent['detail']}"
    if agent["state"] == "blocked":
        return f"It is blocked: {agent['detail']} Prompt it with {attach} once that has passed."
    if agent["condition"] == "unattended_copy_mode":
        return f"Its pane was left in copy mode. Run {attach} and press q."
    if agent["condition"] == "unknown" and not agent["host_away"] and not agent["trouble"]:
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
            "held" if each["held_by"] else "paused" if each["paused"] else each["condition"],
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
    lost = {each["id"]: each["name"] for each in agents if each["was_running"]}
    needs = [alert["text"] for alert in alerts]
    if len(lost) > 1:  # After a reboot, one line says it all.
        needs = [alert["text"] for alert in alerts if alert["kind"] != "dead_agent" or alert["agent_id"] not in lost]
        needs += [
            f"These were running: {', '.join(lost.values())}. Bring them back with `backline agent resume --all`."
        ]
    needs += [f"{each['name']}: {need}" for each in agents if (need := _need(each))]
    repositories = client.every_item("/api/repositories")
    lines = [_table(agents), *repository_lines(repositories)]
    lines += ["\nNeeds you:", *(wrapped(need, "- ") for need in needs)] if needs else []
    found = {"agents": agents, "alerts": alerts, "repositories": repositories, "needs_you": needs}
    report(as_json, found, "\n".join(lines))


@agent.command()
@click.argument("name", required=False)
@folder_option
@host_option
@runtime_option
@click.option("--resume", is_flag=True, help="Continue its last conversation.")
@launch_options
@inbox_only_option
@json_option
def start(folder: str | None, as_json: bool, **wanted: Any) -> None:
    """Start an agent in this folder, or a known one from anywhere.

    NAME is the folder's name by default.
    """
    here = {"dir": absolute(folder), "cwd": absolute("."), "caller_host": Config().name}
    started = client.call("POST", "/api/agents", retry_for=0, **here, **wanted)
    report(as_json, started, describe_start(started, wanted["resume"]))


def describe_start(started: Json, resumed: bool) -> str:
    afresh = resumed and not (started["resumed"] or started["inbox_only"] or started.get("already_running"))
    state = "ready" if started["state"] == "idle" else _state(started)
    facts = ", ".join(filter(None, [None if started["inbox_only"] else started["runtime"], started["repo"]]))
    lines = [
        f"{started['name']}: {state}" + (f" ({facts})" if facts else ""),
        started.get("new") and f"It is a new agent, in {started['dir']}.",
        "It had no conversation to continue, so this is a new one." * afresh,
        _need(started),
    ]
    return "\n".join(filter(None, lines))


@agent.command()
@agent_argument
@json_option
def stop(name: str, as_json: bool) -> None:
    """End an agent's session. Its messages keep waiting."""
    stopped = client.call("POST", f"{agent_path(name)}/stop")
    report(as_json, stopped, f"{stopped['name']}: stopped")


@agent.command()
@agent_argument
def attach(name: str) -> None:
    """Open an agent's terminal. Leave it running with Ctrl-b, then d."""
    found = client.call("GET", agent_path(name))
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
    found = client.call("GET", agent_path(name))
    shown = found | {field: ", ".join(found[field]) for field in ("watches", "tags")}
    shown |= {"args": shlex.join(found["args"]), "resets_at": found["resets_at"] and local_time(found["resets_at"])}
    fields = (
        *("name", "state", "reason", "detail", "resets_at", "trouble", "was_running", "restarting"),
        *("condition", "waiting", "held_by", "paused", "runtime", "inbox_only"),
        *("model", "effort", "permission_mode", "args", "profile", "conversation"),
        *("dir", "repo", "watches", "tags", "host", "tmux_socket", "pane"),
    )
    rows = [(field, shown[field]) for field in fields if shown[field]]
    rows += [("" if number else "evidence", line) for number, line in enumerate(found["evidence"])]
    report(as_json, found, table(rows))


@agent.command("set")
@agent_argument
@click.option("--name", "rename", metavar="NEW", help="Rename it. It keeps its queue.")
@folder_option
@host_option
@runtime_option
@click.option("--repo", metavar="OWNER/NAME", help="The repository it owns; '' for none.")
@launch_options
@inbox_only_option
@json_option
def set_agent(name: str, folder: str | None, as_json: bool, **changes: Any) -> None:
    """Change an agent's name, folder, runtime, repository or launch options."""
    changed = client.call("PATCH", agent_path(name), retry_for=0, dir=absolute(folder), **changes)
    later = changed["pane"] and any(
        changes[each] is not None for each in ("model", "effort", "permission_mode", "args")
    )
    note = f"\nLaunch options apply from its next start: `backline agent restart {changed['name']}`." * bool(later)
    report(as_json, changed, _table([changed]) + note)


@agent.command()
@agent_argument
@click.argument("tags", metavar="TAG...", nargs=-1, required=True)
@click.option("--remove", is_flag=True, help="Take them off.")
@json_option
def tag(name: str, tags: tuple[str, ...], remove: bool, as_json: bool) -> None:
    """Tag an agent, for `tell tag:TAG`."""
    changed = client.call(
        "POST", f"{agent_path(name)}/tags", tags=" ".join(tags).replace(",", " ").split(), remove=remove
    )
    report(as_json, changed, f"{changed['name']}: {', '.join(changed['tags']) or 'no tags'}")


@agent.command()
@agent_argument
@json_option
def pause(name: str, as_json: bool) -> None:
    """Hold an agent's queue. It keeps running."""
    paused = client.call("POST", f"{agent_path(name)}/pause")
    report(as_json, paused, f"{paused['name']}: paused; messages wait for `backline agent unpause {paused['name']}`")


@agent.command()
@agent_argument
@json_option
def unpause(name: str, as_json: bool) -> None:
    """Let a paused agent's queue flow again."""
    unpaused = client.call("POST", f"{agent_path(name)}/unpause")
    report(as_json, unpaused, f"{unpaused['name']}: unpaused")


@agent.command()
@agent_argument
@json_option
def interrupt(name: str, as_json: bool) -> None:
    """End an agent's running turn."""
    done = client.call("POST", f"{agent_path(name)}/interrupt")
    report(as_json, done, f"{done['name']}: {'interrupted' if done['interrupted'] else 'no turn was running'}")


@agent.command()
@click.argument("words", metavar="[NAME] REPO...", nargs=-1, required=True)
@click.option("--remove", is_flag=True, help="Stop watching them.")
@json_option
def watch(words: tuple[str, ...], remove: bool, as_json: bool) -> None:
    """Have an agent watch other repositories. An agent may leave its own name out."""
    name, *repos = ["@me", *words] if "/" in words[0] else words
    if not repos:
        raise Invalid(f"Name a repository too: `backline agent watch {name} OWNER/NAME`.")
    changed = client.call("POST", f"{agent_path(name)}/watches", repos=repos, remove=remove)
    report(as_json, changed, f"{changed['name']} watches {', '.join(changed['watches']) or 'nothing'}")


@agent.command()
@agent_argument
@json_option
def forget(name: str, as_json: bool) -> None:
    """Remove a stopped agent, and cancel what waits for it."""
    gone = client.call("DELETE", agent_path(name))
    report(as_json, gone, f"{gone['name']}: forgotten; waiting messages cancelled: {gone['cancelled']}")


COMMANDS = [status, agent]
