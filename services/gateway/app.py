from services.gateway import backup, doctor, openapi, relay, rest, stream, tokens, tools
from services.gateway.context import Gateway
from shared.config import Config


def create(config: Config) -> Gateway:
    gateway = Gateway(config, [tokens.topic, doctor.topic, backup.topic, relay.topic])
    for module in (rest, stream, openapi, tools):
        module.add_routes(gateway)
    return gateway
