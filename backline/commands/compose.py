"""The `compose` commands."""

import click

from backline.commands.common import json_option, report
from backline.commands.owner import owners_config

compose = click.Group("compose", help="Use a hub that runs under Docker Compose.")

project_option = click.option(
    "--project", metavar="NAME", envvar="COMPOSE_PROJECT_NAME", help="The Compose project, if it is not `backline`."
)


def _connect(project: str | None) -> None:
    from backline.compose import link

    config = owners_config()
    link.connect(config, project or (link.Link.of(config).project if config.under_compose else "backline"))


def _report(as_json: bool) -> None:
    from backline.compose import link

    config = owners_config()
    found = link.Link.of(config)
    where = "on this host" if found.terminal == "host" else f"in the terminal container, under {found.projects}"
    warnings = link.warnings(found)
    text = "\n".join([f"Connected to {config.url}. Agents run {where}.", *warnings])
    report(as_json, {"url": config.url, **vars(found), "warnings": warnings}, text)


@compose.command()
@project_option
@json_option
def connect(project: str | None, as_json: bool) -> None:
    """Find the Compose hub and its token, for every later command."""
    from backline import client
    from backline.compose.link import PATIENCE_SECONDS

    _connect(project)
    client.call("GET", "/api/agents", retry_for=PATIENCE_SECONDS)
    _report(as_json)


@compose.command()
@click.argument("place", type=click.Choice(["host", "container"], case_sensitive=False))
@project_option
@json_option
def terminal(place: str, project: str | None, as_json: bool) -> None:
    """Run agents on this host, or in the container."""
    from backline.compose import link
    from backline.hub.locks import is_free
    from backline.hub.start import start

    _connect(project)
    config = owners_config()
    link.move_terminal(config, link.Link.of(config), place)
    if place == "host" and is_free(config.folder("run") / "terminal.lock"):
        started: list[str] = []
        start(config, ["terminal"], detach=True, announce=lambda url, _: started.append(url))
        if not started:  # This is the detached process, and it has been stopped.
            return
    link.wait_for_terminal()
    _report(as_json)


@compose.command()
@json_option
def disconnect(as_json: bool) -> None:
    """Go back to a hub without Compose. The containers keep running."""
    from backline.compose import link

    if (config := owners_config()).under_compose:
        link.disconnect(config)
    report(as_json, {"connected": False}, "Not connected to a Compose hub.")


COMMANDS = [compose]
