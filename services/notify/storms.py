"""The first few alerts of a storm go out singly, and the rest as one summary when it has passed."""

import time
from collections.abc import Sequence
from contextlib import suppress

import sqlalchemy as sa
from sqlmodel import col, select

from services.notify import channels, notices
from services.notify.context import Notify
from services.notify.tables import Notice
from shared.database import Transaction
from shared.errors import TryLater
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Notify]()

SINGLY = 4
# A storm that goes on is summarised after this many times `timing.storm_seconds`.
LONGEST = 8
LISTED = 10
_GATHERED = select(Notice).where(Notice.state == "gathered")
_ANY_GATHERED = _GATHERED.limit(1)
# By key, so that a quick exchange with one agent, whose asks and settles each share a key, is no storm.
_OTHERS_LATELY = (
    select(Notice.key)
    .where(col(Notice.released_at) > sa.bindparam("since"), Notice.key != sa.bindparam("key"))
    .distinct()
    .limit(SINGLY)
)


def release(notify: Notify, tx: Transaction, notice: Notice) -> None:
    """No desk holds it."""
    if notices.is_over(tx, notice):
        tx.update(Notice, notice.seq, state="over")
        return
    now, seconds = time.time(), notify.settings.timing_storm_seconds
    lately = tx.execute(_OTHERS_LATELY, since=now - seconds, key=notice.key).all()
    if not seconds or len(lately) < SINGLY:
        tx.update(Notice, notice.seq, state="sent", released_at=now)
        channels.post(notify, tx, notice, channels.FOR_THE_PERSON)
        return
    if not tx.first(_ANY_GATHERED):
        tx.after_commit(lambda: notify.spawn(_summarise_when_calm(notify)))
    tx.update(Notice, notice.seq, state="gathered", released_at=now)
    channels.post(notify, tx, notice, [each for each in channels.FOR_THE_PERSON if each.cannot_wait(notice)])


async def _summarise_when_calm(notify: Notify) -> None:
    await notify.until_settings_are_known()
    async with notify.summarising:
        while True:
            change, wait = notify.settings_changes.next, 1.0
            with suppress(TryLater):
                if not (wait := await notify.database.run(lambda tx: _summarise(notify, tx))):
                    return
            await wait_for(change, wait)


def _summarise(notify: Notify, tx: Transaction) -> float:
    """If it is too soon, return how long to wait."""
    times = select(sa.func.min(Notice.released_at), sa.func.max(Notice.released_at)).where(Notice.state == "gathered")
    first, last = tx.execute(times).one()
    if first is None:
        return 0
    now, seconds = time.time(), notify.settings.timing_storm_seconds
    if first <= now < (due := min(last + seconds, first + seconds * LONGEST)):
        return float(due - now)
    standing = []
    for notice in tx.all(_GATHERED.order_by(col(Notice.seq))):
        over = notices.is_over(tx, notice)
        tx.update(Notice, notice.seq, state="over" if over else "summarised")
        standing += [] if over else [notice]
    if len(standing) == 1:
        (only,) = standing
        tx.update(Notice, only.seq, state="sent")
        channels.post(notify, tx, only, [each for each in channels.FOR_THE_PERSON if not each.cannot_wait(only)])
    elif standing:
        hosts = {notice.host_id for notice in standing}
        summary = notices.store(
            tx,
            kind="summary",
            host_id=hosts.pop() if len(hosts) == 1 else None,
            title=f"{len(standing)} more alerts",
            text=_listed(standing),
        )
        channels.post(notify, tx, summary, channels.FOR_THE_PERSON)
    return 0


def _listed(gathered: Sequence[Notice]) -> str:
    """What needs the person comes before what is done."""
    shown = sorted(gathered, key=lambda notice: notice.kind == "done")[:LISTED]
    lines = [f"- {notices.shortened(f'{each.title}: {notices.first_line(each.text)}', 160)}" for each in shown]
    rest = f"And {len(gathered) - LISTED} more. " * (len(gathered) > LISTED)
    return "\n".join([*lines, "", f"{rest}`backline alerts` has them all."])


@topic.at_start
async def resume(notify: Notify) -> None:
    notify.spawn(_summarise_when_calm(notify))
