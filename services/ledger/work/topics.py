"""What the work package adds to the service."""

from services.ledger.context import Ledger
from services.ledger.work import board, claims, gates, items, launches, plans, sessions, task_views, tasks, visitors
from shared.team import Listener

TOPICS = [
    module.topic for module in (sessions, visitors, launches, plans, tasks, task_views, claims, gates, board, items)
]
TEAM_LISTENERS: list[Listener[Ledger]] = [launches.follow]
