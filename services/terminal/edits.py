"""x"""

from services.terminal.context import Terminal
from shared.topic import Topic

topic = Topic[Terminal]()
