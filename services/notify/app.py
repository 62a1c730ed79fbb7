from services.notify import alerts, asks, desks, history, storms, told, turns
from services.notify.context import Notify
from shared.config import Config
from shared.team import following_the_team


def create(config: Config) -> Notify:
    team = following_the_team(alerts.forget, asks.follow_member, turns.follow_member)
    return Notify(config, [team, *(module.topic for module in (alerts, asks, turns, desks, storms, history, told))])
