"""What the threads package adds to the service."""

from services.router.context import Router
from services.router.threads import seams  # noqa: F401
from shared.topic import Topic

TOPICS: list[Topic[Router]] = []
