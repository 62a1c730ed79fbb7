"""The `profile` commands."""

import re

import click

from backline import client
from backline.client import Json, segment
from backline.commands.common import absolute, json_option, listing, report, table
from backline.commands.owner import read_secret
from shared.config import Config
from shared.errors import Invalid

profile = click.Group("profile", help="Give agents their own config folder, endpoint and environment.")
host_option = click.option("--host", metavar="H", help="The machine that keeps it; by default this one.")

_SECRET_NAME = r"(?i)(^|_)(key|token|secret|password)$"


def _table(profiles: list[Json]) -> str:
    rows = [(each["name"], each["endpoint"], " ".join(each["variables"]), each["config_dir"]) for each in profiles]
    return table([("PROFILE", "ENDPOINT", "VARIABLES", "CONFIG FOLDER"), *rows])


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise Invalid("--env takes NAME=VALUE.")
    if re.search(_SECRET_NAME, name):
        raise Invalid(f"{name} looks like a secret, and other users can see a command's words; use `--secret {name}`.")
    return name, value


def _secrets(names: tuple[str, ...]) -> dict[str, str]:
    """A prompt gives one line, and standard input all of them at once."""
    if any("=" in name for name in names):
        raise Invalid("--secret takes a name alone; its value is asked for, or read from standard input.")
    values, lines = {}, list[str]()
    for name in names:
        lines = lines or read_secret(name).splitlines()
        if not (value := lines and lines.pop(0).strip()):
            raise Invalid(f"No value was given for {name}, so the profile is unchanged; type it, or pipe it in.")
        values[name] = value
    return values


@profile.command("set")
@click.argument("name")
@click.option(
    "--config-dir",
    metavar="D",
    type=click.Path(),
    help="The CLI's config folder; by default a new one, '' for its usual one.",
)
@click.option("--endpoint", metavar="URL", help="The model's API; '' for the CLI's own.")
@click.option("--env", metavar="NAME=VALUE", multiple=True, help="Set a variable.")
@click.option("--secret", metavar="NAME", multiple=True, help="Set one from a prompt, or a line of standard input.")
@click.option("--unset", metavar="NAME", multiple=True, help="Remove a variable.")
@host_option
@json_option
def set_profile(
    name: str,
    config_dir: str | None,
    endpoint: str | None,
    env: tuple[str, ...],
    secret: tuple[str, ...],
    unset: tuple[str, ...],
    host: str | None,
    as_json: bool,
) -> None:
    """Create or change a profile. Use it with `agent start --profile NAME`."""
    variables = dict.fromkeys(unset) | dict(map(_assignment, env)) | _secrets(secret)
    fields = {
        "config_dir": config_dir and absolute(config_dir),
        "endpoint": endpoint and endpoint.strip(),
        "env": variables,
    }
    stored = client.call(
        "PUT", f"/api/profiles/{segment(name)}", retry_for=0, host=host, caller_host=Config().name, **fields
    )
    report(as_json, stored, _table([stored]))


@profile.command("list")
@host_option
@json_option
def list_profiles(host: str | None, as_json: bool) -> None:
    """List the profiles, without their variables' values."""
    items = client.every_item("/api/profiles", host=host, caller_host=Config().name)
    report(as_json, listing(items), _table(items) if items else "No profiles yet; see `backline profile set --help`.")


@profile.command()
@click.argument("name")
@host_option
@json_option
def remove(name: str, host: str | None, as_json: bool) -> None:
    """Remove a profile that no agent uses."""
    gone = client.call("DELETE", f"/api/profiles/{segment(name)}", host=host, caller_host=Config().name)
    report(
        as_json, gone, f"{gone['name']}: removed" + (f"; {gone['config_dir']} is kept" if gone["config_dir"] else "")
    )


COMMANDS = [profile]
