"""What the swarms package adds to the router."""

from services.router.context import Router
from services.router.swarms import ending, starting, status
from shared.topic import Topic

TOPICS: list[Topic[Router]] = [starting.topic, status.topic, ending.topic]
