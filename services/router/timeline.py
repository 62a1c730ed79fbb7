"""Each agent's prompts, replies, tool calls and asks, in order."""

import time
import unicodedata
from collections.abc import Sequence
from functools import partial
from typing import cast

from sqlmodel import col, delete, func, select

from services.router.context import Router
from services.router.directory import own_agent
from services.router.tables import Entry
from shared.contracts import timeline as contract
from shared.contracts.base import Call, moment
from shared.contracts.terminal import Note
from shared.database import Transaction
from shared.topic import PRUNE_ROWS, Topic
from shared.waiting import wait_for

topic = Topic[Router]()

# This much is read in each transaction, so that no delivery waits long behind it.
SCAN_ROWS = 200
PAGE_CHARACTERS = 2_000_000


def record(router: Router, tx: Transaction, agent_id: str, note: Note) -> None:
    tx.insert(Entry, agent_id=agent_id, **dict(note))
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
    words = _folded(request.search).split()
    query = select(Entry).where(Entry.agent_id == agent_id).limit(SCAN_ROWS)
    query = query.order_by(col(Entry.id).desc() if request.latest else col(Entry.id))

    def scan(after: int, end: int, tx: Transaction) -> Sequence[Entry]:
        return tx.all(query.where(Entry.id > after, Entry.id <= end))

    found, size = list[Entry](), 0
    while rows := await router.database.run(partial(scan, after, end)):
        for row in rows:
            if request.kind in (None, row.kind) and (not words or all(map(_folded(row.text).__contains__, words))):
                if len(found) == request.limit or size > PAGE_CHARACTERS:
                    return found, True
                found.append(row)
                size += len(row.text)
        after, end = (after, rows[-1].id - 1) if request.latest else (rows[-1].id, end)
    return found, False


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    oldest = select(Entry.id).order_by(col(Entry.id)).limit(PRUNE_ROWS)
    return tx.execute(delete(Entry).where(col(Entry.id).in_(oldest), col(Entry.at) < before)).rowcount
