"""A topic for each agent. Telegram lists no topics and reports no deletion, so the table is the only record."""

from contextlib import suppress

from sqlmodel import col, delete, select

from services.sources.context import Sources
from services.sources.telegram import groups, posts
from services.sources.telegram.context import Telegram, telegram_of
from services.sources.telegram.said import Moved, Refused
from services.sources.telegram.tables import HUB, ForumTopic
from shared.database import Transaction
from shared.team import Member

SPARE_CALLS = 8  # Of a group's minute, which a large team's topics would otherwise take from its asks.


def team_changed(sources: Sources, tx: Transaction, before: Member | None, after: Member | None) -> None:
    telegram = telegram_of(sources)
    if (before and before.name) != (after and after.name) and _forum(telegram, tx):
        tx.after_commit(telegram.wake, "topics", HUB)


def _forum(telegram: Telegram, tx: Transaction) -> int | None:
    link = telegram.link(tx)
    return link.group_id if link and link.forum else None


def agent_of(tx: Transaction, thread: int | None) -> str | None:
    return tx.execute(select(ForumTopic.agent_id).where(ForumTopic.thread == thread)).scalar() if thread else None


def lost(telegram: Telegram, tx: Transaction, thread: int) -> None:
    tx.execute(delete(ForumTopic).where(col(ForumTopic.thread) == thread))
    tx.after_commit(telegram.wake, "topics", HUB)


async def thread_of(telegram: Telegram, agent_id: str) -> int | None:
    """Made now if there is none. None is the group's General, which takes no id."""
    if topic := await telegram.run(lambda tx: tx.find(ForumTopic, agent_id)):
        return topic.thread
    async with telegram.forum:
        chat, member, topic = await telegram.run(
            lambda tx: (_forum(telegram, tx), tx.find(Member, agent_id), tx.find(ForumTopic, agent_id))
        )
        if topic or not (chat and member) or "topics" in telegram.troubles:
            return topic.thread if topic else None
        return await _create(telegram, chat, member)


async def _create(telegram: Telegram, chat: int, member: Member) -> int | None:
    try:
        thread = await telegram.paced(chat, lambda api: api.create_topic(chat, member.name))
    except Moved as error:
        new = error.chat
        await telegram.run(lambda tx: groups.moved(tx, chat, new))
        return None
    except Refused as error:
        trouble = f"The bot cannot make topics ({error}), so agents write in General; {groups.GIVE_RIGHTS}."
        telegram.note_trouble("topics", trouble)
        await telegram.run(lambda tx: posts.note(telegram, tx, posts.Place(None), trouble))
        return None

    def record(tx: Transaction) -> None:
        if _forum(telegram, tx) == chat:
            tx.insert(ForumTopic, agent_id=member.id, thread=thread, name=member.name)

    await telegram.run(record)
    return thread


async def bring_in_step(telegram: Telegram, lane: str) -> bool:
    chat, members, topics = await telegram.run(
        lambda tx: (_forum(telegram, tx), tx.all(select(Member).order_by(Member.name_key)), tx.all(select(ForumTopic)))
    )
    if not chat:
        return False
    names, placed = {member.id: member.name for member in members}, {topic.agent_id for topic in topics}
    stale = next((topic for topic in topics if names.get(topic.agent_id) != topic.name), None)
    missing = [agent_id for agent_id in names if agent_id not in placed and "topics" not in telegram.troubles]
    if stale or missing:
        await telegram.pace(chat).leave(SPARE_CALLS)
        await (_rename(telegram, chat, stale, names.get(stale.agent_id)) if stale else thread_of(telegram, missing[0]))
    return bool(stale or missing)


async def _rename(telegram: Telegram, chat: int, topic: ForumTopic, name: str | None) -> None:
    """A forgotten agent's topic is closed, which keeps what was said in it."""
    with suppress(Refused):  # If it was deleted, the next message finds that out.
        await telegram.paced(
            chat, lambda api: api.rename_topic(chat, topic.thread, name or f"{topic.name} (forgotten)")
        )
        if not name:
            await telegram.paced(chat, lambda api: api.close_topic(chat, topic.thread))
    await telegram.run(
        lambda tx: tx.update(ForumTopic, topic.agent_id, name=name) if name else tx.delete(ForumTopic, topic.agent_id)
    )
