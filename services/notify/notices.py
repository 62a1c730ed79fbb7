"""What a notice says, and whether its cause still stands."""

import re
import time
from typing import Any

import sqlalchemy as sa
from sqlmodel import select

from services.notify.tables import ASK_BY_ID, Alert, Notice
from shared.database import Transaction
from shared.ids import new_id

HUB = "Backline"
TEXT_CHARACTERS = 4000
SETTLES = ("done", "fail")
_HEADLINES = {
    "ask": "is asking",
    "done": "is done",
    "fail": "failed",
    "merged": "is merged",
    "limit": "hit a limit",
    "interrupted": "broke off",
    "note": "says",
    "reminder": "has a reminder",
    "dead_agent": "has ended",
    "stalled": "has stalled",
}
_CONTROLS = re.compile(r"\x1b\[[0-9;:]{0,60}m|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_BY_ID = select(Notice).where(Notice.id == sa.bindparam("id"))


def title_of(name: str, kind: str, reason: str) -> str:
    return f"{name} {_HEADLINES.get(reason) or _HEADLINES.get(kind, 'needs you')}"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def plain(text: str) -> str:
    return shortened(_CONTROLS.sub("", text).strip(), TEXT_CHARACTERS)


def first_line(text: str) -> str:
    return text.partition("\n")[0].strip()


def store(tx: Transaction, **facts: Any) -> Notice:
    """By default it is the hub's own, and no desk or storm is to hold it."""
    notice_id = new_id()
    defaults = {"key": notice_id, "name": HUB, "turn_state": "idle", "reason": "", "state": "sent"}
    tx.insert(Notice, **defaults | facts, id=notice_id, at=time.time())
    return find(tx, notice_id)


def find(tx: Transaction, notice_id: str) -> Notice:
    notice = tx.first(_BY_ID, id=notice_id)
    assert notice
    return notice


def is_over(tx: Transaction, notice: Notice) -> bool:
    """Whether its ask has been answered, or its trouble dealt with."""
    if notice.ask_id:
        ask = tx.first(ASK_BY_ID, id=notice.ask_id)
        return not ask or ask.closed_at is not None
    if notice.alert_key:
        alert = tx.first(select(Alert).where(Alert.key == notice.alert_key))
        return not alert or alert.cleared_at is not None
    return False
