"""Each agent's prompts, replies, tool calls and asks, in order."""

import time
import unicodedata
from collections.abc import Sequence
from functools import partial
from typing import cast

import sqlalchemy as sa
from sqlmodel import col, delete, func, select

from services.router.context import Router
from services.router.directory import own_agent
from services.router.tables import Entry
from shared.contracts import timeline as contract
from shared.contracts.base import Call, moment
from shared.contracts.terminal import Note
from shared.database import Transaction
from shared.limits import PAGE_CHARACTERS
from shared.topic import PRUNE_ROWS, Topic
from shared.waiting import wait_for

topic = Topic[Router]()

# This much is searched, and this much fetched, in each transaction, so that no delivery waits long behind it.
SCAN_ROWS, FETCH_ROWS = 4000, 200
# With this collation, PostgreSQL lowers ASCII alone, as SQLite does, whatever the server's language.
_PLAIN = sa.String().with_variant(sa.String(collation="C"), "postgresql")
_SEARCHED = func.coalesce(Entry.folded, func.lower(sa.cast(Entry.text, _PLAIN)), type_=sa.String)


def record(router: Router, tx: Transaction, agent_id: str, note: Note) -> None:
    tx.insert(Entry, agent_id=agent_id, folded=None if note.text.isascii() else _folded(note.text), **dict(note))
    tx.after_commit(router.timeline_changes.announce)


def _folded(text: str) -> str:
    """In Python, because SQLite folds the case of ASCII alone."""
    return unicodedata.normalize("NFC", text).casefold()


@topic.handles(contract.READ_TIMELINE)
async def read_timeline(router: Router, request: contract.ReadTimeline, call: Call) -> contract.Timeline:
    agent = await router.database.run(lambda tx: own_agent(tx, request.name, call))
    after, deadline = request.position() or 0, time.monotonic() + request.wait
    while True:
        change = router.timeline_changes.next
        end = await router.database.run(lambda tx: tx.execute(select(func.max(Entry.id))).scalar()) or 0
        found, more = await _find(router, agent.id, request, after, end)
        if found or not await wait_for(change, deadline - time.monotonic()) or time.monotonic() > deadline:
            break
        after = end
    found.sort(key=lambda row: row.id)
    items = [
        contract.Entry(
            id=row.id, at=moment(row.at), kind=cast(contract.EntryKind, row.kind), text=row.text, ref=row.ref
        )
        for row in found
    ]
    following = str(found[-1].id) if more and not request.latest else None
    return contract.Timeline(items=items, next=following, end=following or str(end))


async def _find(
    router: Router, agent_id: str, request: contract.ReadTimeline, after: int, end: int
) -> tuple[list[Entry], bool]:
    """A page of matches, and whether there are more."""
    order = col(Entry.id).desc() if request.latest else col(Entry.id).asc()
    wanted = [_SEARCHED.contains(word, autoescape=True) for word in set(_folded(request.search).split())]
    wanted += [col(Entry.kind) == request.kind] if request.kind else []
    most = min(request.limit + 1, FETCH_ROWS)

    def scan(after: int, end: int, tx: Transaction) -> tuple[Sequence[Entry], int | None]:
        """The first matches among the next entries, and the last id that was looked at, if there may be more."""
        within = (Entry.agent_id == agent_id, Entry.id > after, Entry.id <= end)
        edge = tx.execute(select(Entry.id).where(*within).order_by(order).offset(SCAN_ROWS).limit(1)).scalar()
        if edge:
            after, end = (edge - 1, end) if request.latest else (after, edge)
        query = select(Entry).where(Entry.agent_id == agent_id, Entry.id > after, Entry.id <= end, *wanted)
        rows = tx.all(query.order_by(order).limit(most))
        return rows, rows[-1].id if len(rows) == most else edge

    found, size = list[Entry](), 0
    while True:
        rows, last = await router.database.run(partial(scan, after, end))
        for row in rows:
            if len(found) == request.limit or size > PAGE_CHARACTERS:
                return found, True
            found.append(row)
            size += len(row.text)
        if last is None:
            return found, False
        after, end = (after, last - 1) if request.latest else (last, end)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    oldest = select(Entry.id).order_by(col(Entry.id)).limit(PRUNE_ROWS)
    return tx.execute(delete(Entry).where(col(Entry.id).in_(oldest), col(Entry.at) < before)).rowcount
