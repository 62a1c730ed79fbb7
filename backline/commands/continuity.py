"""`agent restart` and `agent resume`."""

import os
import sys

import click

from backline import client
from backline.client import Json
from backline.commands.agents import describe_start
from backline.commands.common import agent_path, json_option, listing, parse_duration, report
from backline.commands.owner import owners_config
from shared.config import SERVICES
from shared.errors import Invalid, Problem


@click.command()
@click.argument("name", default="@me")
@click.option("--after", metavar="TIME", default="0s", help="How long it stays stopped, such as 10m.")
@click.option("--message", metavar="TEXT", help="A priority message for it afterwards.")
@json_option
def restart(name: str, after: str, message: str | None, as_json: bool) -> None:
    """Stop an agent, and start it again in its conversation.

    An agent may leave its name out to ask for itself. It is stopped when its turn ends.
    """
    seconds = parse_duration(after)
    found = client.call("POST", f"{agent_path(name)}/restart", after=seconds, message=message)
    stop = "it stops when this turn ends" if found["pane"] else "stopped"
    pending = f"{found['name']}: {stop}, and starts again {f'{after.strip()} later' if seconds else 'at once'}"
    report(as_json, found, pending if found["restarting"] else describe_start(found, resumed=True))


@click.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--all", "everyone", is_flag=True, help="Every agent that was running. It starts the hub too.")
@json_option
def resume(names: tuple[str, ...], everyone: bool, as_json: bool) -> None:
    """Bring agents back into their conversations, with their queues."""
    if bool(names) == everyone:
        raise Invalid("Name the agents to resume, or give --all.")
    _start_the_hub_if_it_is_down()
    items = client.call("POST", "/api/resume")["items"] if everyone else list(map(_resume, names))
    lines = [describe_start(each["agent"], resumed=True) for each in items if each["agent"]]
    if lines or as_json or not items:
        report(
            as_json, listing(items), "\n".join(lines) or "No agent has ended unasked, so there is nothing to resume."
        )
    if problems := [f"{each['name']} was not resumed. {each['problem']}" for each in items if each["problem"]]:
        raise Problem(" ".join(problems))


def _resume(name: str) -> Json:
    try:
        known = client.call("GET", agent_path(name))
        return {
            "name": name,
            "agent": client.call("POST", "/api/agents", name=known["name"], resume=True),
            "problem": None,
        }
    except Problem as problem:
        return {"name": name, "agent": None, "problem": str(problem)}


def _start_the_hub_if_it_is_down() -> None:
    """Only one that has run whole in this home: services that run apart are started the way they were."""
    import subprocess

    from backline.hub.locks import is_free

    config = owners_config()
    locks = {lock.stem: lock for lock in (config.home / "run").glob("*.lock") if lock.stem in (*SERVICES, "nats")}
    ran_whole = locks.keys() >= {"nats", "gateway", "router", "terminal"}  # An upgrade may have brought more services.
    if not os.environ.get("BACKLINE_URL") and ran_whole and all(map(is_free, locks.values())):
        up = subprocess.run([sys.executable, "-P", "-m", "backline", "up", "--detach"], stdout=sys.stderr)
        if up.returncode:
            raise SystemExit(up.returncode)


AGENT_COMMANDS = [restart, resume]
