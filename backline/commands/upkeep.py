"""logs, backup, restore and service."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from backline import client
from backline.commands.common import json_option, listing, report
from backline.commands.owner import owners_config
from shared.config import SERVICES
from shared.errors import Conflict, Invalid, Problem

service = click.Group("service", help="Start the hub at login, with systemd or launchd.")


@contextmanager
def _file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(f"{error.strerror}: {error.filename}. Check the path and the disk.") from None


@click.command()
@click.argument("name", metavar="[SERVICE]", required=False, type=click.Choice(SERVICES, case_sensitive=False))
@click.option("--follow", "-f", is_flag=True, help="Keep printing. With --json, an object a line.")
@click.option("--lines", "-n", default=100, type=click.IntRange(1), show_default=True, help="How many to start with.")
@json_option
def logs(name: str | None, follow: bool, lines: int, as_json: bool) -> None:
    """Print the hub's log."""
    from itertools import chain

    from backline.hub.log_files import LogFiles, describe

    files = LogFiles(owners_config().home / "logs", name)
    entries = files.new_entries()[-lines:]
    if not follow:
        report(as_json, listing(entries), "\n".join(map(describe, entries)) or "Nothing has been logged in this home.")
        return
    for entry in chain(entries, files.follow()):
        report(False, None, json.dumps(entry) if as_json else describe(entry))
        sys.stdout.flush()


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path))
@json_option
def backup(file: Path | None, as_json: bool) -> None:
    """Copy the running hub's data to a file.

    By default, the file goes in backups/ under the home.
    """
    from backline.hub.backup import back_up

    config = owners_config()
    with _file_errors():
        target = (file or config.folder("backups")).absolute()
        target = target / time.strftime("backline-%Y%m%d-%H%M%S.zip") if target.is_dir() else target
        back_up(config, target)
    report(as_json, {"file": str(target)}, f"Written and checked: {target}")


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@json_option
def restore(file: Path, as_json: bool) -> None:
    """Replace a stopped hub's data with a backup."""
    from backline.compose import restore as under_compose
    from backline.hub import backup

    if (config := owners_config()).joined:
        raise Conflict("This machine is a host of another's hub; restore there, or first run `backline host leave`.")
    with _file_errors():
        restored = (under_compose if config.under_compose else backup).restore(config, file)
    where, start = restored.replaced, "`backline up --detach`"
    if config.under_compose:
        where, start = f"the router's container, at {where}", "`docker compose up --detach`"
    lines = [f"Restored. What it replaced is in {where}. Start the hub with {start}."]
    if restored.held:
        lines.append(f"Held, as they may have been delivered since: {restored.held} waiting. See `backline queue`.")
    if hosts := ", ".join(restored.hosts):
        lines.append(f"To let in again with `backline host add`, as they may have been revoked: {hosts}.")
    report(as_json, vars(restored), "\n".join(lines))


@service.command()
@json_option
def install(as_json: bool) -> None:
    """Start the hub now, at each login and after a failure."""
    from backline.hub.at_login import manager
    from backline.hub.locks import stop_all

    if (config := owners_config()).under_compose:
        from backline.compose.link import parts_on_host

        parts_on_host(config)  # Refuses when there is nothing to run here.
    system = manager(config)
    system.check()
    if system.path.exists():
        system.stop()
    stop_all(config)
    with _file_errors():
        system.write()
    system.start()
    try:
        client.call("GET", "/health", retry_for=30)
    except Problem as problem:
        raise Problem(f"{system.path} is installed, but the hub has not started: {problem}") from None
    report(as_json, {"file": str(system.path)}, f"Installed {system.path}. Backline is running at {config.url}")


@service.command()
@json_option
def uninstall(as_json: bool) -> None:
    """Stop the hub, and no longer start it at login. Agents keep running."""
    from backline.hub.at_login import manager

    system = manager(owners_config())
    if installed := system.path.exists():
        system.stop()
        system.path.unlink()
    report(as_json, {"removed": installed}, f"Removed {system.path}." if installed else "No service was installed.")


COMMANDS = [logs, backup, restore, service]
