from services.router import (
    agents,
    expiry,
    feed,
    hosts,
    inbox,
    joining,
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
    modules = (
        *(settings, queue, send, messages, inbox, expiry, outcomes),
        *(agents, launches),
        *(hosts, joining),
        *(feed, metrics),
    )
    return Router(config, [module.topic for module in modules])
