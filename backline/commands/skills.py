"""The `skills` commands."""

import click

from backline import client
from backline.client import Json, segment
from backline.commands.common import absolute, json_option, report, table
from backline.commands.profiles import host_option
from shared.config import Config

skills = click.Group("skills", help="Share skills between agents, on any runtime.")


def _call(method: str, path: str, host: str | None, /, **fields: object) -> Json:
    return client.call(method, f"/api/skills{path}", retry_for=0, host=host, caller_host=Config().name, **fields)


def _audience(skill: Json) -> str:
    if not skill["tags"]:
        return f"{skill['name']} has no tags, so nobody gets it; try `backline skills tag {skill['name']} all`."
    return f"{skill['name']} [{', '.join(skill['tags'])}] goes to {', '.join(skill['agents']) or 'no agent yet'}."


@skills.command("list")
@host_option
@json_option
def list_skills(host: str | None, as_json: bool) -> None:
    """List the store's skills, and who gets each."""
    found = _call("GET", "", host)
    rows = [
        (each["name"], ",".join(each["tags"]), ",".join(each["agents"]), each["description"][:80])
        for each in found["items"]
        if not each["problem"]
    ]
    lines = [table([("SKILL", "TAGS", "AGENTS", "DESCRIPTION"), *rows]) if rows else f"No skills in {found['store']}."]
    lines += [f"Skipped {each['name']}: {each['problem']}." for each in found["items"] if each["problem"]]
    report(as_json, found, "\n".join([*lines, *found["problems"]]))


@skills.command()
@click.argument("folder", type=click.Path())
@click.option("--tag", "tags", multiple=True, help="Who gets it: a tag, all, or agent:NAME.")
@click.option("--replace", is_flag=True, help="Replace a skill of that name, keeping its tags.")
@host_option
@json_option
def add(folder: str, tags: tuple[str, ...], replace: bool, host: str | None, as_json: bool) -> None:
    """Copy a folder with a SKILL.md into the store."""
    skill = _call("POST", "", host, path=absolute(folder), tags=_split(tags), replace=replace)
    report(as_json, skill, _audience(skill))


@skills.command()
@click.argument("name")
@click.argument("tags", nargs=-1, required=True)
@click.option("--remove", is_flag=True, help="Take these tags off.")
@host_option
@json_option
def tag(name: str, tags: tuple[str, ...], remove: bool, host: str | None, as_json: bool) -> None:
    """Choose who gets a skill: tags, all, or agent:NAME."""
    skill = _call("POST", f"/{segment(name)}/tags", host, tags=_split(tags), remove=remove)
    report(as_json, skill, _audience(skill))


@skills.command()
@click.argument("name")
@host_option
@json_option
def remove(name: str, host: str | None, as_json: bool) -> None:
    """Take a skill from the store and from every agent."""
    skill = _call("DELETE", f"/{segment(name)}", host)
    report(as_json, skill, f"{skill['name']} is removed. Its folder is now {skill['path']}")


def _split(tags: tuple[str, ...]) -> list[str]:
    return [tag for each in tags for tag in each.split(",") if tag.strip()]


COMMANDS = [skills]
