from typing import cast

import sqlalchemy as sa
from sqlmodel import Field, SQLModel, select

from shared.contracts.asks import Asked, AskView, Closing
from shared.contracts.base import moment
from shared.migrations import ROW_NUMBER


class NotifyTable(SQLModel):
    metadata = sa.MetaData()


class Alert(NotifyTable, table=True):
    id: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    key: str = Field(unique=True)
    kind: str
    agent_id: str = Field(index=True)
    text: str
    raised_at: float
    cleared_at: float | None


class Ask(NotifyTable, table=True):
    seq: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    id: str = Field(unique=True)
    agent_id: str = Field(index=True)
    agent_name: str
    host_id: str
    launch_id: str
    asked: str  # Its `Asked`, as JSON.
    opened_at: float
    closed_at: float | None = Field(index=True)
    outcome: str | None
    answer_to: str | None  # The service that asked, if no dialog did. Then it has no host or launch.


ASK_BY_ID = select(Ask).where(Ask.id == sa.bindparam("id"))


def ask_view(ask: Ask) -> AskView:
    return AskView(
        **dict(Asked.model_validate_json(ask.asked)),
        id=ask.id,
        agent=ask.agent_name,
        opened_at=moment(ask.opened_at),
        closed_at=moment(ask.closed_at) if ask.closed_at else None,
        outcome=cast(Closing | None, ask.outcome),
    )


class Episode(NotifyTable, table=True):
    agent_id: str = Field(primary_key=True)
    memory: str  # The policy's `Memory`, as JSON.


class Notice(NotifyTable, table=True):
    """One thing to tell the person. An `Alert` or an `Ask` is a cause that stands; this is the word of it."""

    seq: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    id: str = Field(unique=True)
    key: str  # What it is about, such as `turn-AGENT`.
    kind: str
    agent_id: str | None
    host_id: str | None
    name: str
    title: str
    text: str
    turn_state: str
    reason: str
    message_id: str | None
    ask_id: str | None
    alert_key: str | None
    at: float = Field(index=True)
    state: str = Field(index=True)
    released_at: float | None = Field(index=True)  # When no desk held it any more.


class Post(NotifyTable, table=True):
    """A notice on its way through one channel."""

    __table_args__ = (sa.Index("post_by_lane", "state", "channel", "target", "seq"),)

    seq: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    notice_id: str = Field(index=True)
    channel: str
    target: str
    at: float
    state: str
    detail: str | None


class Told(NotifyTable, table=True):
    seq: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    key: str
    text: str
    channel: str
    agent_id: str | None
    at: float
