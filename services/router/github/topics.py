"""What the github package adds to the service."""

from services.router import events
from services.router.context import Router
from services.router.github import intake, listing, strangers, upkeep, writing
from shared.topic import Topic

TOPICS: list[Topic[Router]] = [module.topic for module in (events, intake, strangers, writing, listing, upkeep)]
