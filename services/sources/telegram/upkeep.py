"""Findings for `doctor`, and pruning."""

import time
from typing import Any

from sqlmodel import col, delete, func, select

from services.sources.context import Sources
from services.sources.telegram import pairing
from services.sources.telegram.context import telegram_of
from services.sources.telegram.tables import Incoming, Line, Post, ShownAsk, Told, Upload
from shared.contracts.hub import Check
from shared.database import Transaction
from shared.topic import PRUNE_ROWS, Topic

topic = Topic[Sources]()

REPEATED_FOR = 2 * 86400  # Telegram offers an unconfirmed update for one day.


@topic.examines
async def examine(sources: Sources) -> list[Check]:
    telegram = telegram_of(sources)
    if not telegram.has_token:
        return []
    lately = select(func.count()).where(col(Post.lane).is_(None), Post.at > time.time() - 86400)
    found, refused = await telegram.run(lambda tx: (pairing.status(telegram, tx), tx.execute(lately).scalar_one()))
    faults = [trouble.partition("; ")[::2] for trouble in dict.fromkeys(telegram.troubles.values())]
    if not found.person:
        faults.append(("Nobody is paired", "run `backline telegram setup`."))
    if refused:
        faults.append((f"Messages refused for good in the last day: {refused}", "`backline logs sources` says why."))
    fine = (
        f"@{found.bot} serves {found.person}" + f", and {found.group}" * bool(found.group) + f"; {found.unsent} unsent"
    )
    return [
        Check(name="Telegram", ok=False, detail=detail, fix=fix[:1].upper() + fix[1:] or None) for detail, fix in faults
    ] or [Check(name="Telegram", ok=True, detail=fine)]


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    """What still waits, in either direction, is kept however old it is."""
    old: list[tuple[Any, Any, Any]] = [
        (Incoming, Incoming.seq, col(Incoming.lane).is_(None) & (Incoming.at < time.time() - REPEATED_FOR)),
        (Post, Post.seq, col(Post.lane).is_(None) & (Post.at < before)),
        (Upload, Upload.id, col(Upload.id).not_in(select(Post.file_id).where(col(Post.file_id).is_not(None)))),
        (Told, Told.id, col(Told.state).in_(["answered", "left"]) & (Told.at < before)),
        (Line, Line.key, Line.at < before),
        (ShownAsk, ShownAsk.id, ShownAsk.at < before),
    ]
    return sum(
        tx.execute(delete(table).where(key.in_(select(key).where(when).limit(PRUNE_ROWS)))).rowcount
        for table, key, when in old
    )
