"""The `backline` command. Every run imports these modules, so each loads heavy libraries only when used."""

import sys

import click

from backline.commands import (
    agents,
    alerts,
    asks,
    bots,
    brief,
    compose,
    continuity,
    github,
    google,
    hooks,
    hosts,
    hub,
    ledger,
    memory,
    messages,
    owner,
    profiles,
    reports,
    rooms,
    routines,
    skills,
    swarms,
    telegram,
    timeline,
    tools,
    upkeep,
)
from shared.errors import Problem


class InTheOrderGiven(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=InTheOrderGiven,
    commands=[
        *agents.COMMANDS,
        *messages.COMMANDS,
        *asks.COMMANDS,
        *timeline.COMMANDS,
        *alerts.COMMANDS,
        *reports.COMMANDS,
        *telegram.COMMANDS,
        *github.COMMANDS,
        *google.COMMANDS,
        *swarms.COMMANDS,
        *hooks.COMMANDS,
        *ledger.COMMANDS,
        *bots.COMMANDS,
        *rooms.COMMANDS,
        *memory.COMMANDS,
        *routines.COMMANDS,
        *profiles.COMMANDS,
        *skills.COMMANDS,
        *brief.COMMANDS,
        *tools.COMMANDS,
        *hub.COMMANDS,
        *hosts.COMMANDS,
        *upkeep.COMMANDS,
        *compose.COMMANDS,
        *owner.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="backline", message="backline %(version)s")
def backline() -> None:
    """Run terminal AI agents as one team, and deliver messages to them safely."""


for command in (*continuity.AGENT_COMMANDS, *asks.AGENT_COMMANDS, *timeline.AGENT_COMMANDS, *google.AGENT_COMMANDS):
    agents.agent.add_command(command)


def main() -> None:
    try:
        backline(prog_name="backline")
    except Problem as problem:
        sys.exit(f"backline: {problem}")
