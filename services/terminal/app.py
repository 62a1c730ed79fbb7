from services.terminal import (
    asking,
    attachments,
    controls,
    desk,
    edits,
    folders,
    guidance,
    hooks,
    host,
    journal,
    launches,
    offers,
    presence,
    profiles,
    recording,
    relay,
    skills,
    steering,
    sweep,
    worktrees,
)
from services.terminal.context import Terminal
from shared.config import Config


def create(config: Config) -> Terminal:
    modules = (
        *(guidance, launches, hooks, sweep, offers, journal, steering, asking, controls, recording, edits),
        *(profiles, skills, host, folders, worktrees, desk, attachments, presence),
    )
    terminal = Terminal(config, [module.topic for module in modules])
    if config.joined:
        relay.add_routes(terminal)
    return terminal
