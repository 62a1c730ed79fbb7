"""config, secrets and token."""

import os
import sys
from typing import Annotated

import typer

from backline import client
from backline.client import Json, segment
from backline.commands.common import AsJson, group, listing, report, table, wrapped
from shared import secrets
from shared.config import Config
from shared.errors import Invalid, NotAllowed, NotFound

commands = group()
config = group("List and change settings.")
secret_files = group("Store the secrets of outside services.")
commands.add_typer(config, name="config")
commands.add_typer(secret_files, name="secrets")

Key = Annotated[str, typer.Argument(metavar="KEY")]


def owners_config() -> Config:
    found = Config()
    if found.agent or os.environ.get(secrets.OWNER_TOKEN, "").strip().startswith(secrets.AGENT_PREFIX):
        raise NotAllowed("This is an agent's shell, and only the owner may do that. Ask the owner.")
    return found


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return ",".join(value)
    return f"{value:g}" if isinstance(value, float) else str(value)


def _assignment(setting: Json) -> str:
    changed = f"  (default: {_spelled(setting['default']) or 'none'})" * (setting["value"] != setting["default"])
    return f"{setting['key']} = {_spelled(setting['value'])}{changed}"


@config.command("list")
def list_settings(as_json: AsJson = False) -> None:
    """List every setting."""
    items = client.every_item("/api/settings")
    lines = (f"{_assignment(each)}\n{wrapped(each['description'], '    ')}" for each in items)
    report(as_json, listing(items), "\n".join(lines))


@config.command("get")
def get_setting(key: Key, as_json: AsJson = False) -> None:
    """Print a setting's value."""
    setting = client.call("GET", f"/api/settings/{segment(key)}")
    report(as_json, setting, _spelled(setting["value"]))


@config.command("set", context_settings={"ignore_unknown_options": True})
def set_setting(key: Key, value: Annotated[str, typer.Argument(metavar="VALUE")], as_json: AsJson = False) -> None:
    """Change a setting. It applies at once."""
    setting = client.call("PUT", f"/api/settings/{segment(key)}", value=value)
    report(as_json, setting, _assignment(setting))


@config.command("reset")
def reset_setting(key: Key, as_json: AsJson = False) -> None:
    """Restore a setting's default."""
    setting = client.call("PUT", f"/api/settings/{segment(key)}")
    report(as_json, setting, _assignment(setting))


@secret_files.command("set")
def set_secret(name: Annotated[str, typer.Argument(metavar="NAME")], as_json: AsJson = False) -> None:
    """Store a secret. It is asked for, or read from standard input, so it stays out of shell history."""
    home, name = owners_config(), name.strip().upper().replace("-", "_")
    if name not in secrets.OUTSIDE_SECRETS:
        raise Invalid(f"That is not a secret's name; use one of {', '.join(secrets.OUTSIDE_SECRETS)}.")
    value = (typer.prompt(name, hide_input=True) if sys.stdin.isatty() else sys.stdin.read(65536)).strip(
        "\ufeff \t\r\n"
    )
    if not value:
        raise Invalid(f"No value was given, so {name} is unchanged; type it, or pipe it in.")
    secrets.write(home, name, value)
    report(as_json, {"name": name, "set": True}, f"{name}: stored")


@secret_files.command("list")
def list_secrets(as_json: AsJson = False) -> None:
    """Say which secrets are set."""
    home = owners_config()
    items: list[Json] = [{"name": name, "set": bool(secrets.read(home, name))} for name in secrets.OUTSIDE_SECRETS]
    report(as_json, listing(items), table([(each["name"], "set" if each["set"] else "not set") for each in items]))


@commands.command()
def token(
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Issue a token for this agent.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the owner's token, or issue an agent's."""
    home = owners_config()
    if agent is not None:
        issued = client.call("POST", f"/api/agents/{segment(agent)}/tokens")
    elif found := secrets.read(home, secrets.OWNER_TOKEN):
        issued = {"agent": None, "token": found}
    else:
        raise NotFound(f"No hub has been started in {home.home}; run `backline up --detach`.")
    report(as_json, issued, issued["token"])
