from services.notify import alerts, asks, turns
from services.notify.context import Notify
from shared.config import Config
from shared.team import following_the_team


def create(config: Config) -> Notify:
    return Notify(config, [following_the_team(), alerts.topic, asks.topic, turns.topic])
