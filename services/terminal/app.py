from services.terminal import hooks, host, launches, offers, sweep
from services.terminal.context import Terminal
from shared.config import Config


def create(config: Config) -> Terminal:
    return Terminal(config, [module.topic for module in (launches, hooks, sweep, offers, host)])
