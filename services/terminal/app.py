from services.terminal import (
    asking,
    controls,
    hooks,
    host,
    journal,
    launches,
    offers,
    profiles,
    recording,
    relay,
    skills,
    steering,
    sweep,
)
from services.terminal.context import Terminal
from shared.config import Config


def create(config: Config) -> Terminal:
    modules = (launches, hooks, sweep, offers, journal, steering, asking, controls, recording, profiles, skills, host)
    terminal = Terminal(config, [module.topic for module in modules])
    if config.joined:
        relay.add_routes(terminal)
    return terminal
