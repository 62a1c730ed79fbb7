"""What a source is. To add one, write a module with a `Source`, and name it in `polling.SOURCES`."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from services.sources.context import Sources
from services.sources.subscriptions.tables import Subscription
from shared.contracts.base import moment
from shared.contracts.subscriptions import Match, Subscribe

Cursor = dict[str, Any]
STEP_ITEMS = 50


@dataclass
class Step:
    """With `more`, the next poll follows at once. Other subscriptions have their turn in between."""

    cursor: Cursor
    items: list[Match] = field(default_factory=list)
    more: bool = False


Reader = Callable[[Subscription], Awaitable[Step]]


class Source(Protocol):
    """Its methods raise `Problem`, and its words are shown to the owner."""

    heading: str

    async def begin(self, sources: Sources, request: Subscribe, by_owner: bool) -> tuple[str, Cursor]:
        """Check the filter. Gives the scope, such as a mailbox, and a cursor past everything that is there now."""

    async def poll(self, sources: Sources, scope: str) -> Reader:
        """Do what the scope's subscriptions share in one poll. The reader is called for each."""

    def public_name(self, scope: str) -> str:
        """The scope as any agent may see it, in the record of events."""


def one_line(text: str, most: int = 4000) -> str:
    line = " ".join("".join(each if each.isprintable() else " " for each in text[: most * 4]).split())
    return line if len(line) <= most else line[: most - 1] + "…"


def match(item_id: str, sender: str, subject: str, at: float, url: str) -> Match:
    """Nothing in a sender or subject can close its quotes, or start another line."""
    sender, subject = (one_line(text, 200).replace("«", '"').replace("»", '"') for text in (sender, subject))
    line = f"- {item_id} · from «{sender}» · subject «{subject}» · {moment(at):%Y-%m-%d %H:%MZ}" + f" · {url}" * bool(
        url
    )
    return Match(id=item_id, line=line, url=url, at=at)
