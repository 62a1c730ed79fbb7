"""Whether a person is at an agent, and notifications on this desktop."""

from services.terminal.context import Terminal
from shared.topic import Topic

topic = Topic[Terminal]()
