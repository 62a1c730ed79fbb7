"""A person who is using an agent sees for themselves. What still needs them when they leave is told then."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from sqlmodel import col, select

from services.notify import notices, storms
from services.notify.context import Notify
from services.notify.tables import Notice
from shared.contracts.notify import IS_AT_DESK, STAYS_AT_DESK, AtAgent
from shared.database import Transaction
from shared.errors import Problem, TryLater
from shared.team import Member
from shared.topic import Topic

log = logging.getLogger(__name__)
topic = Topic[Notify]()

Desk = Callable[[Notify, Member, bool], Awaitable[bool]]
"""Whether the person is using this agent there. Told to wait, it answers when they leave, or after a while."""


async def _in_tmux(notify: Notify, member: Member, wait: bool) -> bool:
    if member.launch_id:
        request = AtAgent(launch_id=member.launch_id, seconds=notify.settings.timing_desk_seconds)
        with suppress(Problem):  # A host that cannot say holds nothing.
            return (await notify.bus.call(STAYS_AT_DESK if wait else IS_AT_DESK, request, member.host_id)).in_use
    return False


DESKS: list[Desk] = [_in_tmux]


def hold_or_release(notify: Notify, notice: Notice) -> None:
    notify.spawn(_follow(notify, notice))


async def _follow(notify: Notify, notice: Notice) -> None:
    await notify.until_settings_are_known()
    while True:
        try:
            if not await _hold(notify, notice):
                return
        except TryLater:
            await asyncio.sleep(1)


async def _hold(notify: Notify, notice: Notice) -> bool:
    """Return whether it is still held."""
    member = await notify.database.run(lambda tx: tx.find(Member, notice.agent_id))
    in_use = [desk for desk in DESKS if member and await desk(notify, member, False)]

    def decide(tx: Transaction) -> bool:
        if not in_use:
            storms.release(notify, tx, notice)
            return False
        stands = bool(notice.ask_id or notice.alert_key) and not notices.is_over(tx, notice)
        if notices.find(tx, notice.id).state == "new":
            tx.after_commit(_log_held, notice)
        tx.update(Notice, notice.seq, state="held" if stands else "seen")
        return stands

    if held := await notify.database.run(decide):
        assert member
        await in_use[0](notify, member, True)
    return held


def _log_held(notice: Notice) -> None:
    log.info("An alert was held, as a person is using its agent", extra={"agent_id": notice.agent_id})


@topic.at_start
async def resume(notify: Notify) -> None:
    waiting = select(Notice).where(col(Notice.state).in_(["new", "held"])).order_by(col(Notice.seq))
    for notice in await notify.database.run(lambda tx: tx.all(waiting)):
        hold_or_release(notify, notice)
