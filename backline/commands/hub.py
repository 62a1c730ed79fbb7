"""up, down and doctor."""

import click

from backline.commands.common import json_option, listing, report, table
from backline.commands.owner import owners_config
from shared.config import Config


@click.command()
@click.option("--detach", "-d", is_flag=True, help="Run in the background.")
@click.option("--only", metavar="SERVICE", multiple=True, help="Run one service, or nats.")
@json_option
def up(detach: bool, only: tuple[str, ...], as_json: bool) -> None:
    """Start the hub."""
    from backline.hub.start import start

    config, parts = owners_config(), list(only)
    if config.under_compose:
        from backline.compose.link import parts_on_host

        parts = parts_on_host(config)

    def announce(url: str, state: str) -> None:
        what = f"The host {config.name}" if config.joined else ", ".join(parts) or "Backline"
        report(as_json, {"url": url}, f"{what} is {state}" + f" at {url}" * (state == "running"))

    start(config, parts, detach, announce)


@click.command()
@json_option
def down(as_json: bool) -> None:
    """Stop the hub. Agents keep running."""
    from backline.hub.locks import stop_all

    stopped = stop_all(config := owners_config())
    text = "Stopped. Agents keep running." if stopped else "The hub was not running."
    if config.under_compose:
        text = "Stopped this host's terminal. " * bool(stopped) + "To stop the containers, run `docker compose down`."
    report(as_json, {"stopped": stopped}, text)


@click.command()
@click.option("--retry", is_flag=True, help="First retry the events that were set aside.")
@click.option("--runtime", metavar="R", help="Instead, prove delivery to your installed CLI, at no cost.")
@json_option
def doctor(retry: bool, runtime: str | None, as_json: bool) -> None:
    """Check the set-up, and name each fix."""
    if runtime is None:
        from backline.hub.checks import run_checks

        checks = run_checks(Config(), retry)
    else:
        from backline.trial.proof import prove

        checks = prove(runtime.strip().lower())
    rows = []
    for check in checks:
        rows.append(("ok" if check["ok"] else "FIX", check["name"], check["detail"]))
        rows += [("", "", check["fix"])] if check["fix"] else []
    report(as_json, listing(checks), table(rows))
    if not all(check["ok"] for check in checks):
        raise SystemExit(1)


COMMANDS = [up, down, doctor]
