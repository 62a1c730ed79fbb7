"""When the person is told, and through what."""

from shared.contracts.asks import AskView, Closing
from shared.contracts.base import AnyOperation, Event, SettingsPart


class NotifySettings(SettingsPart):
    pass


class ShowAlert(Event):
    """For Telegram, whose sender keeps it until it is out."""

    consumer = "sources"
    key: str
    agent_id: str | None
    """None for a summary or a test."""
    kind: str
    title: str
    text: str
    message_id: str | None = None
    """For a settle: the message whose turn it was."""
    ask: AskView | None = None


class AskEnded(Event):
    consumer = "sources"
    ask_id: str
    outcome: Closing


TOOL_SETS: dict[str, dict[str, AnyOperation]] = {}
