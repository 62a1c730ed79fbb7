"""`POST /hook/{id}`."""

from services.gateway.context import Gateway
from shared.topic import Topic

topic = Topic[Gateway]()


def add_routes(gateway: Gateway) -> None:
    pass
