"""What the threads package adds to the service."""

from services.router.context import Router
from services.router.threads import (
    bots,
    changing,
    completing,
    giving,
    handovers,
    launching,
    projects,
    talking,
    waking,
    worktrees,
)
from shared.topic import Topic

TOPICS: list[Topic[Router]] = [
    module.topic
    for module in (waking, bots, projects, launching, talking, changing, giving, handovers, completing, worktrees)
]
