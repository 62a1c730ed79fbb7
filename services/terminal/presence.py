"""This host's processes and paths, for the ledger."""

from services.terminal.context import Terminal
from shared.topic import Topic

topic = Topic[Terminal]()
