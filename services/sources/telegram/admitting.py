"""The gate that every update passes, and whom it is for. A stranger's is neither answered nor stored."""

import time
from contextlib import suppress

import sqlalchemy as sa
from sqlmodel import col, select

from services.sources.telegram import asks, commands, conversation, forum, groups, pairing, posts
from services.sources.telegram.context import Telegram
from services.sources.telegram.said import Refused, Said
from services.sources.telegram.tables import HUB, Buttons, Incoming, Line, Link
from shared.database import Transaction
from shared.errors import NotFound, TryLater
from shared.team import Member

CHOICE = "to"
MOST_OFFERED = 24
_ABOUT_AN_AGENT = ("tell", "start", "stop", "peek", "queue")
_IN_ITS_ORDER = ("tell", "start", "stop")
IN_LANE = select(Incoming).where(Incoming.lane == sa.bindparam("lane")).order_by(col(Incoming.seq)).limit(10)
_BY_KEY = select(Incoming).where(Incoming.key == sa.bindparam("key"))
_UNADDRESSED = select(Incoming).where(col(Incoming.lane).is_(None), col(Incoming.said).is_not(None)).order_by("seq")
_TEAM = select(Member).order_by(Member.name_key)


def admit(telegram: Telegram, said: Said, tx: Transaction) -> None:
    link = tx.get(Link, HUB)
    if said.chat == link.group_id:
        groups.follow(telegram, tx, link, said)
    if said.moved_to or said.rights_changed or tx.first(_BY_KEY, key=said.key):
        return
    if pairing.has_the_code(link, said):
        pairing.pair(telegram, tx, link, said)
        tx.insert(Incoming, key=said.key, at=time.time())
    elif is_obeyed(link, said):
        _store(telegram, tx, said)
    elif said.press:
        tx.after_commit(_dismiss, telegram, said.press)


def is_obeyed(link: Link, said: Said) -> bool:
    command = said.command
    if said.user is None or said.user != link.user_id:
        return False
    if command and command.bot and command.bot.lower() != link.bot.lower():
        return False
    return said.private or said.chat == link.group_id or bool(command and command.name == "group" and not said.edited)


def _dismiss(telegram: Telegram, press: str) -> None:
    async def stop_its_spinning() -> None:
        await answer_press(telegram, press)

    telegram.sources.spawn(stop_its_spinning())


async def answer_press(telegram: Telegram, press: str, text: str | None = None, insist: bool = False) -> bool:
    """Unanswered, a button spins. Telegram soon forgets a press, so there is no second try."""
    with suppress(Refused, TryLater):
        await (await telegram.api()).answer_press(press, text, insist)
        return True
    return False


def _store(telegram: Telegram, tx: Transaction, said: Said) -> None:
    tx.insert(Incoming, key=said.key, said=said.model_dump_json(), at=time.time())
    row = tx.all(_BY_KEY, key=said.key)[0]
    command = said.command
    try:
        if said.press:  # Two presses for one ask take turns, and wait for nothing else.
            assign(telegram, tx, row.seq, None, " ".join(["press", *said.text.split()[1:2]]))
        elif said.edited:
            raise NotFound("An edit is not passed on; send it as a new message.")
        elif said.unsupported:
            raise NotFound("This kind of message cannot be passed on; send text, a photo, a file or a voice note.")
        elif command and command.name not in _ABOUT_AN_AGENT:
            assign(telegram, tx, row.seq, None, HUB)
        elif command:
            agent_id = commands.named(tx, command.rest.split()[0]).id if command.rest else _implied(tx, said)
            assign(telegram, tx, row.seq, agent_id, (command.name in _IN_ITS_ORDER and agent_id) or HUB)
        else:
            _address(telegram, tx, row.seq, said)
    except NotFound as problem:
        tx.update(Incoming, row.seq, said=None)
        posts.note(telegram, tx, posts.beside(said, None), str(problem))


def _implied(tx: Transaction, said: Said) -> str | None:
    keys = [*[f"album {said.album}"] * bool(said.album), *[f"{said.chat}:{said.reply_to}"] * bool(said.reply_to)]
    line = next(filter(None, (tx.find(Line, key) for key in keys)), None)
    return line.agent_id if line else None if said.private else forum.agent_of(tx, said.thread)


def _address(telegram: Telegram, tx: Transaction, seq: int, said: Said) -> None:
    """Where it is not plain whom a message is for, the person is asked."""
    if agent_id := _implied(tx, said):
        return assign(telegram, tx, seq, agent_id, agent_id)
    members = tx.all(_TEAM)
    if not members:
        raise NotFound("There are no agents; run `backline agent start` in a project's folder.")
    if len(members) == 1 and said.private:
        return assign(telegram, tx, seq, members[0].id, members[0].id)
    if said.album and any(other.album == said.album for row, other in unaddressed(tx) if row.seq != seq):
        return None
    offered = sorted(members, key=lambda member: not member.launch_id)[:MOST_OFFERED]
    choices = [(member.name, f"{CHOICE} {seq} {member.id}") for member in offered]
    buttons: Buttons = [choices[at : at + 2] for at in range(0, len(choices), 2)]
    text = "Whom is this for? You can also reply to an agent's message, or use /tell."
    return posts.say(telegram, tx, posts.beside(said, None), text, buttons=buttons)


def unaddressed(tx: Transaction) -> list[tuple[Incoming, Said]]:
    return [(row, Said.model_validate_json(row.said or "")) for row in tx.all(_UNADDRESSED)]


def assign(telegram: Telegram, tx: Transaction, seq: int, agent_id: str | None, lane: str) -> None:
    said = Said.model_validate_json(tx.get(Incoming, seq).said or "")
    if agent_id == lane:
        posts.remember(tx, f"{said.chat}:{said.message_id}", lane)
        words = None if said.file or asks.answered_by(tx, said) else conversation.words_of(said)
        if words and not tx.first(IN_LANE, lane=lane):  # Plain words with nothing ahead of them need no second commit.
            conversation.tell(telegram, tx, lane, said, words)
            tx.update(Incoming, seq, said=None)
            return
    tx.update(Incoming, seq, agent_id=agent_id, lane=lane)
    tx.after_commit(telegram.wake, "handling", lane)
    if agent_id == lane and said.album and not tx.find(Line, f"album {said.album}"):
        posts.remember(tx, f"album {said.album}", lane)
        for row, other in unaddressed(tx):
            if other.album == said.album:
                assign(telegram, tx, row.seq, agent_id, lane)
