from typing import Any

import sqlalchemy as sa
from sqlmodel import Field

from services.sources.tables import SourcesTable


class Signature(SourcesTable, table=True):
    __tablename__ = "google_signature"

    address: str = Field(primary_key=True)
    text: str


class Grant(SourcesTable, table=True):
    __tablename__ = "google_grant"

    agent_id: str = Field(primary_key=True)
    tools: list[str] = Field(sa_type=sa.JSON)


class Action(SourcesTable, table=True):
    """A mail or a calendar change, settled before the person is asked."""

    __tablename__ = "google_action"

    id: str = Field(primary_key=True)  # Its ask's too.
    agent_id: str
    account: str
    kind: str
    title: str
    digest: str
    outcome: str
    detail: str
    arguments: dict[str, Any] = Field(sa_type=sa.JSON)
    at: float


class Letter(SourcesTable, table=True):
    """The bytes that an action's ask shows, until it has ended."""

    __tablename__ = "google_letter"

    id: str = Field(primary_key=True)
    raw: bytes
