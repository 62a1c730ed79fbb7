"""Files on their way to and from the person."""

from services.terminal.context import Terminal
from shared.topic import Topic

topic = Topic[Terminal]()
