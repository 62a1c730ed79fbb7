"""rules add, set, list and remove."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from backline import client
from backline.client import Json, segment
from backline.commands.common import json_option, listing, report
from shared.errors import Invalid

_FIELDS = (
    click.option("--agent", "--bot", metavar="NAME", help="Whom it is for; every agent by default."),
    click.option("--project", metavar="NAME|FOLDER", help="Only for the agents that work there."),
    click.option("--tool", "tools", metavar="PATTERNS", multiple=True, help="Names, or prefixes that end in *."),
    click.option("--enforce/--no-enforce", default=None, help="Refuse those tools."),
    click.option("--word", help="Saying this in a message lifts it for that turn."),
    click.option("--inherit/--no-inherit", default=None, help="Enforce it on what they launch too, as by default."),
    click.option("--on/--off", default=None),
    json_option,
)


def _with_fields(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed(_FIELDS):
        command = option(command)
    return command


@click.group()
def rules() -> None:
    """Say what agents must always do, or never."""


def _describe(rule: Json) -> str:
    tools = ", ".join(rule["tools"])
    facts = [
        "" if rule["on"] else "off",
        f"for {rule['agent'] or 'every agent'}" + (f" in {rule['project']}" if rule["project"] else ""),
        tools and f"{'refuses' if rule['enforce'] else 'about'} {tools}",
        rule["word"] and f"unless you say {rule['word']!r}",
    ]
    lines = [f"{rule['id']}  {rule['text']}", "; ".join(filter(None, facts))]
    if loose := ", ".join(rule["not_enforced_for"]):
        lines.append(f"cannot be enforced on the CLI's own tools for {loose}")
    return f"\n{'':12}".join(lines)


def _store(as_json: bool, project: str | None, tools: tuple[str, ...], **fields: Any) -> None:
    if project and ("/" in project or project in (".", "..", "~")):
        if not (folder := Path(project).expanduser().resolve()).is_dir() and not project.startswith("/"):
            raise Invalid(f"There is no folder {folder}; give a project's name, or a full path.")
        project = str(folder)
    rule = client.call("POST", "/api/rules", project=project, tools=list(tools) or None, **fields)
    report(as_json, rule, _describe(rule))


@rules.command()
@click.argument("text")
@_with_fields
def add(**fields: Any) -> None:
    """Add a rule, which its agents are given at each turn."""
    _store(**fields)


@rules.command("set")
@click.argument("id")
@click.option("--text")
@_with_fields
def change(**fields: Any) -> None:
    """Change a rule. An empty value clears a field."""
    _store(**fields)


@rules.command("list")
@click.argument("agent", required=False)
@json_option
def list_rules(agent: str | None, as_json: bool) -> None:
    """List the rules, or those of one agent."""
    items = client.call("GET", "/api/rules", agent=agent)["items"]
    text = "\n".join(map(_describe, items)) or "There are no rules; add one with `backline rules add`."
    report(as_json, listing(items), text)


@rules.command()
@click.argument("rule_id", metavar="ID")
@json_option
def remove(rule_id: str, as_json: bool) -> None:
    """Remove a rule."""
    rule = client.call("DELETE", f"/api/rules/{segment(rule_id)}")
    report(as_json, rule, f"{rule['id']}: removed")
