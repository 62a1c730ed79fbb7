"""What the threads package adds to the service."""

from services.router.context import Router
from shared.topic import Topic

TOPICS: list[Topic[Router]] = []
