"""Storing what is to be sent, in the transaction of whatever caused it. `sender.py` sends it."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from sqlmodel import select

from services.sources.telegram import rendering
from services.sources.telegram.context import Telegram
from services.sources.telegram.said import Said
from services.sources.telegram.tables import HUB, Buttons, Line, Post, Told, Upload
from shared.database import Transaction
from shared.ids import new_id
from shared.team import Member

# At 20 messages a minute, a longer text would keep a whole group waiting. It goes as a file, after its start.
LONG_CHARACTERS, START_CHARACTERS = 40_000, 3000
_RUNNING = select(Told).where(Told.agent_id == sa.bindparam("agent_id"), Told.state == "running")

Style = Callable[[str], list[rendering.Run]]


@dataclass(frozen=True)
class Place:
    agent_id: str | None
    """Whom a reply to the message goes to."""
    chat: int | None = None
    thread: int | None = None
    message_id: int | None = None


def beside(message: Said | Told, agent_id: str | None) -> Place:
    return Place(agent_id, message.chat, message.thread, message.message_id)


def place_of(tx: Transaction, agent_id: str | None) -> Place:
    """Where the person began the agent's running turn, or else its home."""
    told = tx.first(_RUNNING, agent_id=agent_id)
    return Place(agent_id, told.chat, told.thread) if told else Place(agent_id)


def name_of(tx: Transaction, agent_id: str | None) -> str:
    member = tx.find(Member, agent_id) if agent_id else None
    return member.name if member else "A forgotten agent" if agent_id else "Backline"


def remember(tx: Transaction, key: str, agent_id: str, ask_id: str | None = None, text: str | None = None) -> None:
    tx.put(Line, key, agent_id=agent_id, ask_id=ask_id, text=text, at=time.time())


def add(telegram: Telegram, tx: Transaction, place: Place, kind: str, text: str, **more: Any) -> None:
    """An agent's messages keep their order. An edit, a reaction or a voice that is being made holds up none."""
    lane = kind if kind in ("edit", "reaction", "speech") else place.agent_id or HUB
    tx.insert(Post, **{"quiet": False, **vars(place), **more}, lane=lane, kind=kind, text=text, at=time.time())
    tx.after_commit(telegram.wake, "sending", lane)


def say(
    telegram: Telegram,
    tx: Transaction,
    place: Place,
    text: str,
    *,
    heading: str = "",
    style: Style = rendering.markdown,
    quiet: bool = False,
    buttons: Buttons | None = None,
    ask_id: str | None = None,
) -> None:
    """Only its last part makes a sound, and has the buttons."""
    heading, text = (telegram.secrets.sub("***", each) for each in (heading, text))
    runs = style(text if len(text) <= LONG_CHARACTERS else text[:START_CHARACTERS])
    if len(text) > LONG_CHARACTERS:
        name = "text.md" if style is rendering.markdown else "text.txt"
        attach(telegram, tx, place, "document", name, text.encode(), quiet=True)
        runs += rendering.plain(f"\n\n… This is only its start. All of it is in {name}, above.")
    parts = rendering.parts(heading, runs)
    for number, part in enumerate(parts, 1):
        last = {"quiet": quiet, "buttons": buttons} if number == len(parts) else {"quiet": True}
        answers = place.message_id if number == 1 else None
        add(telegram, tx, place, "text", part, message_id=answers, ask_id=ask_id, **last)


def note(telegram: Telegram, tx: Transaction, place: Place, text: str, quiet: bool = False) -> None:
    """The hub's own words. They hold names and errors, which are no Markdown; only backticks mean something."""
    say(telegram, tx, place, text, style=rendering.with_code, quiet=quiet)


def attach(telegram: Telegram, tx: Transaction, place: Place, kind: str, name: str, data: bytes, quiet: bool) -> None:
    tx.insert(Upload, id=(file_id := new_id()), name=name, data=data)
    add(telegram, tx, place, kind, name_of(tx, place.agent_id), file_id=file_id, quiet=quiet)
