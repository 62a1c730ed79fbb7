from services.notify import alerts, asks
from services.notify.context import Notify
from shared.config import Config


def create(config: Config) -> Notify:
    return Notify(config, [alerts.topic, asks.topic])
