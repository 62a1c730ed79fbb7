"""The `backline` command. Every run imports these modules, so each loads heavy libraries only when used."""

import sys
from typing import Annotated

import typer

from backline.commands import agents, hub, messages, owner
from backline.commands.common import group
from shared.errors import Problem

app = group("Run terminal AI agents as one team, and deliver messages to them safely.", completion=True)
for module in (messages, agents, hub, owner):
    app.add_typer(module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"backline {version('backline')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="backline")
    except Problem as problem:
        sys.exit(f"backline: {problem}")
