from services.gateway import (
    backup,
    doctor,
    exposure,
    gate,
    github,
    google,
    openapi,
    relay,
    rest,
    secrets,
    stream,
    tokens,
    tools,
)
from services.gateway.context import Gateway
from services.gateway.hooks import managing, receiving
from shared.config import Config
from shared.team import following_the_team


def create(config: Config) -> Gateway:
    modules = (tokens, gate, secrets, doctor, backup, relay, github, exposure, managing, receiving)
    gateway = Gateway(config, [*(module.topic for module in modules), following_the_team(managing.follow)])
    for module in (rest, stream, openapi, tools, github, google, receiving):
        module.add_routes(gateway)
    return gateway
