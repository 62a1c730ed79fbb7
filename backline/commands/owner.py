"""config, secrets, token and completion."""

import os
import sys

import click

from backline import client
from backline.client import Json, segment
from backline.commands.common import json_option, listing, report, table, wrapped
from shared import secrets
from shared.config import Config
from shared.errors import Invalid, NotAllowed, NotFound, TryLater

config = click.Group("config", help="List and change settings.")
secret_files = click.Group("secrets", help="Store the secrets of outside services.")


def owners_config() -> Config:
    found = Config()
    if found.agent or os.environ.get(secrets.OWNER_TOKEN, "").strip().startswith(secrets.AGENT_PREFIX):
        raise NotAllowed("This is an agent's shell, and only the owner may do that. Ask the owner.")
    return found


def read_secret(label: str) -> str:
    """Never from an argument, which other users and the shell's history would see."""
    text: str = click.prompt(label, hide_input=True) if sys.stdin.isatty() else sys.stdin.read(65536)
    return text.strip("\ufeff \t\r\n")


def _spelled(value: object) -> str:
    if isinstance(value, list):
        return ",".join(value)
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:g}" if isinstance(value, float) else str(value)


def _assignment(setting: Json) -> str:
    changed = f"  (default: {_spelled(setting['default']) or 'none'})" * (setting["value"] != setting["default"])
    return f"{setting['key']} = {_spelled(setting['value'])}{changed}"


@config.command("list")
@json_option
def list_settings(as_json: bool) -> None:
    """List every setting."""
    items = client.every_item("/api/settings")
    lines = (f"{_assignment(each)}\n{wrapped(each['description'], '    ')}" for each in items)
    report(as_json, listing(items), "\n".join(lines))


@config.command("get")
@click.argument("key")
@json_option
def get_setting(key: str, as_json: bool) -> None:
    """Print a setting's value."""
    setting = client.call("GET", f"/api/settings/{segment(key)}")
    report(as_json, setting, _spelled(setting["value"]))


@config.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("key")
@click.argument("value")
@json_option
def set_setting(key: str, value: str, as_json: bool) -> None:
    """Change a setting. It applies at once."""
    setting = client.call("PUT", f"/api/settings/{segment(key)}", value=value)
    report(as_json, setting, _assignment(setting))


@config.command("reset")
@click.argument("key")
@json_option
def reset_setting(key: str, as_json: bool) -> None:
    """Restore a setting's default."""
    setting = client.call("PUT", f"/api/settings/{segment(key)}")
    report(as_json, setting, _assignment(setting))


@secret_files.command("set")
@click.argument("name")
@json_option
def set_secret(name: str, as_json: bool) -> None:
    """Store a secret.

    It is asked for, or read from standard input, so it stays out of shell history."""
    owners_config()
    name = secrets.outside_name(name)
    value = read_secret(name)
    if not value:
        raise Invalid(f"No value was given, so {name} is unchanged; type it, or pipe it in.")
    store_secret(name, value)
    report(as_json, {"name": name, "set": True}, f"{name}: stored")


@secret_files.command("remove")
@click.argument("name")
@json_option
def remove_secret(name: str, as_json: bool) -> None:
    """Remove a secret."""
    name = secrets.outside_name(name)
    store_secret(name, None)
    report(as_json, {"name": name, "set": False}, f"{name}: removed")


def store_secret(name: str, value: str | None) -> None:
    """Through the hub, which uses it at once. A stopped one finds it in its home."""
    home = owners_config()
    try:
        client.call("PUT", f"/api/secrets/{name}", value=value)
    except TryLater:
        if not _is_stopped_here(home, secrets.OUTSIDE_SECRETS[name]):
            raise
        secrets.remove(home, name) if value is None else secrets.write(home, name, value)


def _is_stopped_here(home: Config, service: str) -> bool:
    from backline.hub import locks

    elsewhere = home.under_compose or home.joined
    return not elsewhere and locks.is_free(home.folder("run") / f"{service}.lock")


@secret_files.command("list")
@json_option
def list_secrets(as_json: bool) -> None:
    """Say which secrets are set."""
    home = owners_config()
    try:
        items = client.every_item("/api/secrets")
    except TryLater:
        if not _is_stopped_here(home, "gateway"):
            raise
        items = [{"name": name, "set": bool(secrets.read(home, name))} for name in secrets.OUTSIDE_SECRETS]
    report(as_json, listing(items), table([(each["name"], "set" if each["set"] else "not set") for each in items]))


@click.command()
@click.option("--agent", metavar="NAME", help="Issue a token for this agent.")
@json_option
def token(agent: str | None, as_json: bool) -> None:
    """Print the owner's token, or issue an agent's."""
    home = owners_config()
    if agent is not None:
        issued = client.call("POST", f"/api/agents/{segment(agent)}/tokens")
    elif found := secrets.read(home, secrets.OWNER_TOKEN):
        issued = {"agent": None, "token": found}
    else:
        raise NotFound(f"No hub has been started in {home.home}; run `backline up --detach`.")
    report(as_json, issued, issued["token"])


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    Load it from the shell's start-up file, as in: eval "$(backline completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(context.find_root().command, {}, "backline", "_BACKLINE_COMPLETE", f"{shell}_source")


COMMANDS = [config, secret_files, token, completion]
