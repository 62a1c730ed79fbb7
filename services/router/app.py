from services.router import (
    agents,
    expiry,
    feed,
    hosts,
    inbox,
    launches,
    messages,
    metrics,
    outcomes,
    queue,
    send,
    settings,
)
from services.router.context import Router
from shared.config import Config


def create(config: Config) -> Router:
    modules = (settings, queue, send, messages, inbox, expiry, agents, launches, hosts, outcomes, feed, metrics)
    return Router(config, [module.topic for module in modules])
