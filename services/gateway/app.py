from services.gateway import backup, doctor, github, hooks, openapi, relay, rest, secrets, stream, tokens, tools
from services.gateway.context import Gateway
from shared.config import Config


def create(config: Config) -> Gateway:
    gateway = Gateway(config, [module.topic for module in (tokens, secrets, doctor, backup, relay, github, hooks)])
    for module in (rest, stream, openapi, tools, github, hooks):
        module.add_routes(gateway)
    return gateway
