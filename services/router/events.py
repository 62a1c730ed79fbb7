"""The record of what came from outside, whatever its source: each event once, who got it, or why nobody did."""

import time
from typing import cast

import sqlalchemy as sa
from sqlmodel import Field, col, delete, select

from services.router import queue
from services.router.context import Router
from services.router.messages import shown_outcome
from services.router.naming import repository_from_origin
from services.router.tables import Agent, RouterTable
from shared.contracts.base import Call, Page, moment
from shared.contracts.events import LIST_EVENTS, EventOutcome, EventView, ListEvents, RecipientView
from shared.database import Transaction
from shared.migrations import ROW_NUMBER
from shared.topic import PRUNE_ROWS, Topic

topic = Topic[Router]()

REDELIVERY_SECONDS = 7 * 86400  # A repeat is known by its event's row, so that is kept while one may come.
UNDECIDED = ("checking", "held")


class SourceEvent(RouterTable, table=True):
    __tablename__ = "source_event"
    __table_args__ = (
        sa.Index("source_event_scope", "scope", "id"),
        sa.Index("source_event_outcome", "outcome", "id"),
        {"sqlite_autoincrement": True},
    )

    id: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    source: str
    scope: str  # In lower case: a repository, a mailbox or a feed.
    thread: str = Field(index=True)  # Events of one thread are decided in order.
    subject: str
    kind: str
    actor: str
    url: str
    at: float
    received_at: float
    ways: list[str] = Field(sa_type=sa.JSON)
    outcome: str
    reason: str | None
    held_text: str | None
    data: str  # The source's own.


class EventKey(RouterTable, table=True):
    """An event has a key for each name that it has arrived under."""

    __tablename__ = "event_key"

    key: str = Field(primary_key=True)
    event_id: int = Field(index=True, sa_type=sa.BigInteger)


class Recipient(RouterTable, table=True):
    id: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    event_id: int = Field(index=True, sa_type=sa.BigInteger)
    agent_id: str
    agent_name: str
    why: str
    message_id: str | None
    note: str | None


_INSERT = sa.insert(SourceEvent).returning(col(SourceEvent.id))
RECIPIENTS = select(Recipient).where(Recipient.event_id == sa.bindparam("event_id")).order_by(col(Recipient.id))


def find(tx: Transaction, key: str) -> SourceEvent | None:
    known = tx.find(EventKey, key)
    return tx.get(SourceEvent, known.event_id) if known else None


def store(tx: Transaction, key: str, way: str, **fields: object) -> int:
    event_id: int = tx.execute(_INSERT, received_at=time.time(), ways=[way], **fields).scalar_one()
    tx.insert(EventKey, key=key, event_id=event_id)
    return event_id


def arrived_again(tx: Transaction, event: SourceEvent, key: str, way: str) -> None:
    if way not in event.ways:
        tx.update(SourceEvent, event.id, ways=[*event.ways, way])
    tx.put(EventKey, key, event_id=event.id)


def add_recipient(
    tx: Transaction, event_id: int, agent: Agent, why: str, message_id: str | None = None, note: str | None = None
) -> None:
    tx.insert(
        Recipient,
        event_id=event_id,
        agent_id=agent.id,
        agent_name=agent.name,
        why=why,
        message_id=message_id,
        note=note,
    )


def view(tx: Transaction, event: SourceEvent, call: Call) -> EventView:
    def recipient(row: Recipient) -> RecipientView:
        agent, message = tx.find(Agent, row.agent_id), tx.first(queue.BY_ID, id=row.message_id)
        return RecipientView(
            agent=agent.name if agent else row.agent_name,
            why=row.why,
            message=row.message_id,
            outcome=shown_outcome(agent, message.outcome) if message else None,
            note=row.note,
        )

    plain = ("id", "source", "scope", "subject", "kind", "actor", "url", "ways", "reason")
    return EventView(
        **{field: getattr(event, field) for field in plain},
        at=moment(event.at),
        received_at=moment(event.received_at),
        outcome=cast(EventOutcome, event.outcome),
        recipients=[*map(recipient, tx.all(RECIPIENTS, event_id=event.id))],
        text=None if call.agent_id else event.held_text,
    )


@topic.handles(LIST_EVENTS)
async def list_events(router: Router, request: ListEvents, call: Call) -> Page[EventView]:
    wanted = request.model_dump(include={"source", "outcome"}, exclude_none=True)
    query = select(SourceEvent).filter_by(**wanted).order_by(col(SourceEvent.id).desc()).limit(request.limit + 1)
    if scope := request.scope:
        query = query.where(col(SourceEvent.scope).in_([scope, repository_from_origin(scope) or scope]))
    if (position := request.position()) is not None:
        query = query.where(SourceEvent.id < position)

    def read(tx: Transaction) -> Page[EventView]:
        rows = tx.all(query)
        items = [view(tx, row, call) for row in rows[: request.limit]]
        return Page(items=items, next=str(items[-1].id) if len(rows) > len(items) else None)

    return await router.database.run(read)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    before = min(before, time.time() - REDELIVERY_SECONDS)
    oldest = select(SourceEvent.id, SourceEvent.received_at).where(col(SourceEvent.outcome).not_in(UNDECIDED))
    ids = [each for each, at in tx.execute(oldest.order_by(col(SourceEvent.id)).limit(PRUNE_ROWS)) if at < before]
    tx.execute(delete(EventKey).where(col(EventKey.event_id).in_(ids)))
    tx.execute(delete(Recipient).where(col(Recipient.event_id).in_(ids)))
    return tx.execute(delete(SourceEvent).where(col(SourceEvent.id).in_(ids))).rowcount
