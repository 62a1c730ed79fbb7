"""An alert stands from when it is raised until its cause is dealt with."""

import logging
import time
from functools import partial
from typing import cast

import sqlalchemy as sa
from sqlmodel import col, select

from services.notify import policy
from services.notify.context import Notify
from services.notify.raising import Cause, consider
from services.notify.tables import Alert
from shared.contracts.alerts import LIST_ALERTS, AlertKind, AlertRaised, AlertsCleared, AlertView
from shared.contracts.base import Call, Page, Paged, moment
from shared.database import Transaction
from shared.team import Member
from shared.topic import Topic

log = logging.getLogger(__name__)
topic = Topic[Notify]()

_OPEN = col(Alert.cleared_at).is_(None)


@topic.consumes(AlertRaised)
def raised(notify: Notify, tx: Transaction, event: AlertRaised) -> None:
    if not tx.first(select(Alert).where(Alert.key == event.key)):
        tx.insert(Alert, key=event.key, kind=event.kind, agent_id=event.agent_id, text=event.text, raised_at=event.at)
        tx.after_commit(partial(log.warning, "alert", extra={"kind": event.kind, "agent_id": event.agent_id}))
        consider(
            notify, tx, event.agent_id, policy.Trouble(event.kind, event.text), event.at, Cause(alert_key=event.key)
        )


@topic.consumes(AlertsCleared)
def cleared(notify: Notify, tx: Transaction, event: AlertsCleared) -> None:
    chosen = sa.and_(col(Alert.agent_id) == event.agent_id, col(Alert.kind).in_(event.kinds), _OPEN)
    if event.keys:
        chosen = sa.and_(col(Alert.key).in_(event.keys), _OPEN)
    tx.execute(sa.update(Alert).where(chosen).values(cleared_at=time.time()))


def forget(notify: Notify, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if before and not after:
        tx.execute(sa.update(Alert).where(col(Alert.agent_id) == before.id, _OPEN).values(cleared_at=time.time()))


@topic.handles(LIST_ALERTS)
async def list_alerts(notify: Notify, request: Paged, call: Call) -> Page[AlertView]:
    query = select(Alert).where(_OPEN, Alert.id > (request.position() or 0)).order_by(col(Alert.id))
    rows = await notify.database.run(lambda tx: tx.all(query.limit(request.limit + 1)))
    items = [
        AlertView(
            id=row.id,
            kind=cast(AlertKind, row.kind),
            agent_id=row.agent_id,
            text=row.text,
            raised_at=moment(row.raised_at),
        )
        for row in rows[: request.limit]
    ]
    return Page(items=items, next=str(items[-1].id) if len(rows) > len(items) else None)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    return tx.execute(sa.delete(Alert).where(col(Alert.cleared_at) < before)).rowcount
