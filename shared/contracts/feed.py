from datetime import datetime

from shared.contracts.base import Model, Operation, Request

WAIT_SECONDS = 15


class FeedEvent(Model):
    id: int
    at: datetime
    kind: str
    agent: str
    message: str | None
    detail: str | None


class ReadFeed(Request):
    after: int | None
    """None asks only where the feed ends."""


class Feed(Model):
    items: list[FeedEvent]
    last: int


READ_FEED = Operation(
    "read_feed", "router", ReadFeed, Feed, "The events after an id, waiting a while if there are none.",
    timeout=WAIT_SECONDS + 5,
)  # fmt: skip
