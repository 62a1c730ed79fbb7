from starlette.exceptions import HTTPException

from services.gateway import doctor, openapi, rest, stream, tokens, tools
from services.gateway.context import Gateway
from services.gateway.guard import Guard
from shared.config import Config
from shared.http import problem_response


def create(config: Config) -> Gateway:
    gateway = Gateway(config, [tokens.topic, doctor.topic])
    for module in (rest, stream, openapi, tools):
        module.add_routes(gateway)
    gateway.app.add_middleware(Guard, gateway=gateway)
    gateway.app.add_exception_handler(HTTPException, problem_response)
    return gateway
