"""up, down and doctor."""

from typing import Annotated

import typer

from backline.commands.common import AsJson, group, listing, report, table
from backline.commands.owner import owners_config
from shared.config import Config

commands = group()


@commands.command()
def up(
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Run in the background.")] = False,
    only: Annotated[list[str] | None, typer.Option(metavar="SERVICE", help="Run one service, or nats.")] = None,
    as_json: AsJson = False,
) -> None:
    """Start the hub."""
    from backline.hub.start import start

    def announce(url: str) -> None:
        what = ", ".join(only) if only else "Backline"
        report(as_json, {"url": url}, f"{what} is running at {url}")

    start(owners_config(), only or [], detach, announce)


@commands.command()
def down(as_json: AsJson = False) -> None:
    """Stop the hub. Agents keep running."""
    from backline.hub.locks import stop_all

    stopped = stop_all(owners_config())
    report(as_json, {"stopped": stopped}, "Stopped. Agents keep running." if stopped else "The hub was not running.")


@commands.command()
def doctor(as_json: AsJson = False) -> None:
    """Check the set-up, and name each fix."""
    from backline.hub.checks import run_checks

    checks = run_checks(Config())
    rows = []
    for check in checks:
        rows.append(("ok" if check["ok"] else "FIX", check["name"], check["detail"]))
        rows += [("", "", check["fix"])] if check["fix"] else []
    report(as_json, listing(checks), table(rows))
    if not all(check["ok"] for check in checks):
        raise typer.Exit(1)
