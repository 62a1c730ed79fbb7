"""Acting on stored updates. One is marked as dealt with in the transaction that stores its result."""

import asyncio
import html
import logging
import time
from collections.abc import Sequence
from functools import partial
from itertools import takewhile

from services.sources.telegram import admitting, asks, conversation, files, posts
from services.sources.telegram.commands import Commands, Outcome
from services.sources.telegram.context import Telegram
from services.sources.telegram.said import Refused, Said
from services.sources.telegram.tables import HUB, Incoming, Line
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotFound, Problem, TryLater
from shared.team import Member

log = logging.getLogger(__name__)

ALBUM_SECONDS = 1  # An album's items come as an update each, and nothing marks the last.


async def handle_next(telegram: Telegram, lane: str) -> bool:
    def read(tx: Transaction) -> tuple[list[tuple[Incoming, Said]], Member | None, str | None]:
        rows = [(row, Said.model_validate_json(row.said or "")) for row in tx.all(admitting.IN_LANE, lane=lane)]
        if not rows:
            return [], None, None
        first, said = rows[0]
        album = [*takewhile(lambda each: each[1].album == said.album, rows)] if said.album else rows[:1]
        return album, tx.find(Member, first.agent_id), asks.answered_by(tx, said)

    rows, member, ask_id = await telegram.run(read)
    if not rows:
        return False
    messages = [said for _, said in rows]
    if messages[0].album and 0 < (left := rows[-1][0].at + ALBUM_SECONDS - time.time()) <= ALBUM_SECONDS:
        await asyncio.sleep(left)
        return True
    outcome = await _outcome(telegram, messages, member, ask_id)

    def finish(tx: Transaction) -> None:
        if tx.get(Incoming, rows[0][0].seq).lane:  # Or the person has been unpaired meanwhile.
            outcome(tx)
        for row, _ in rows:
            tx.update(Incoming, row.seq, lane=None, said=None)

    await telegram.run(finish)
    return True


async def _outcome(telegram: Telegram, messages: Sequence[Said], member: Member | None, ask_id: str | None) -> Outcome:
    said = messages[0]
    is_message = not said.press and conversation.words_of(said) is not None
    try:
        if said.press:
            return await _press(telegram, said, said.press)
        if said.command and not is_message:
            return await Commands(telegram, said, member).obey(said.command.name)
        if ask_id and not said.command:
            is_message = False
            await asks.answer(telegram, ask_id, "answer", said.text)
            return lambda tx: posts.add(telegram, tx, posts.beside(said, None), "reaction", conversation.DELIVERED)
        if not member:
            raise NotFound("That agent is unknown or forgotten, so this went nowhere; /status lists the agents.")
        return await _message(telegram, messages, member)
    except (Problem, Refused) as problem:
        # A message waits for Telegram or for its agent's host. A command that came late could do harm.
        if is_message and isinstance(problem, TryLater):
            await telegram.run(partial(_say_once_why, telegram, said, problem))
            raise
        text = str(problem)
    except Exception:
        log.exception("An update from Telegram could not be handled")
        text = "This failed unexpectedly and was not passed on; the hub's log has the cause."
    return lambda tx: posts.note(telegram, tx, posts.beside(said, None), text)


def _say_once_why(telegram: Telegram, said: Said, problem: Problem, tx: Transaction) -> None:
    if not tx.find(Line, key := f"stuck {said.key}"):
        posts.remember(tx, key, HUB)
        text = f"This waits, and is tried again by itself. {str(problem).partition(';')[0]}."
        posts.note(telegram, tx, posts.beside(said, None), text, quiet=True)


async def _message(telegram: Telegram, messages: Sequence[Said], member: Member) -> Outcome:
    lines, remarks = [conversation.words_of(said) or "" for said in messages], []
    for said in messages:
        if said.file:
            line, remark = await files.receive(telegram, member, said, said.file)
            lines.append(conversation.as_forwarded(line) if said.forwarded else line)
            remarks += [(said, remark)] if remark else []

    def tell(tx: Transaction) -> None:
        conversation.tell(telegram, tx, member.id, messages[0], "\n".join(filter(None, lines)))
        for said, remark in remarks:
            posts.note(telegram, tx, posts.beside(said, member.id), remark, quiet=True)

    return tell


async def _press(telegram: Telegram, said: Said, press: str) -> Outcome:
    try:
        if said.text.startswith(f"{asks.PRESS} "):
            result = await asks.pressed(telegram, said)
        else:
            result = await telegram.run(lambda tx: _choose(telegram, tx, said))
    except Problem as problem:
        stale = isinstance(problem, NotFound | Invalid) and "pressed" not in str(problem)
        text = "This button is no longer in use, so nothing was done." if stale else str(problem)
        if not await admitting.answer_press(telegram, press, text, insist=True):
            return lambda tx: posts.note(telegram, tx, posts.beside(said, None), text)
    else:
        await admitting.answer_press(telegram, press, result)
    return lambda tx: None


def _choose(telegram: Telegram, tx: Transaction, said: Said) -> str:
    """A button under "Whom is this for?"."""
    waiting = {f"{admitting.CHOICE} {row.seq}": row for row, _ in admitting.unaddressed(tx)}
    which, _, agent_id = said.text.rpartition(" ")
    if not (row := waiting.get(which)):
        raise NotFound("It has been sent already.")
    if not (member := tx.find(Member, agent_id)):
        raise Conflict("That agent has been forgotten; choose another.")
    admitting.assign(telegram, tx, row.seq, member.id, member.id)
    posts.remember(tx, f"{said.chat}:{said.message_id}", member.id)
    posts.add(telegram, tx, posts.beside(said, None), "edit", html.escape(f"For {member.name}."))
    return f"For {member.name}"
