from services.terminal import hooks, host, launches, offers, relay, sweep
from services.terminal.context import Terminal
from shared.config import Config


def create(config: Config) -> Terminal:
    terminal = Terminal(config, [module.topic for module in (launches, hooks, sweep, offers, host)])
    if config.joined:
        relay.add_routes(terminal)
    return terminal
