"""An agent's own account of its progress."""

from shared.contracts.base import AnyOperation, Event


class ReportPosted(Event):
    consumer = "sources"
    id: str
    agent_id: str
    text: str
    """Markdown."""
    at: float


TOOL_SETS: dict[str, dict[str, AnyOperation]] = {}
