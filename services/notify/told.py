"""What the person has been told, so that no agent says it again."""

import hashlib
import re
import time
import unicodedata

import sqlalchemy as sa
from sqlmodel import col, select

from services.notify import notices
from services.notify.context import Notify
from services.notify.tables import Notice, Told
from shared.contracts import notify as contract
from shared.contracts.base import Call, moment
from shared.database import Transaction
from shared.errors import Invalid
from shared.team import Member
from shared.topic import PRUNE_ROWS, Topic

topic = Topic[Notify]()

KEY_CHARACTERS, TEXT_CHARACTERS = 120, 280
KEPT = 2000
MOST_MATCHES = 20
_NEWEST_FIRST = select(Told).order_by(col(Told.seq).desc())


def words_of(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())


def key_of(text: str) -> str:
    lowered = unicodedata.normalize("NFC", text).strip().lower()
    key = re.sub(r"[^a-z0-9._:-]+", "-", lowered)[:KEY_CHARACTERS]
    # Words in other scripts would all become "-", and so match each other.
    if any(not re.search("[a-z0-9]", word) for word in words_of(lowered) or [""]):
        return key[: KEY_CHARACTERS - 9] + ":" + hashlib.sha256(lowered.encode()).hexdigest()[:8]
    return key


def overlap(ours: set[str], theirs: set[str]) -> bool:
    common = len(ours & theirs)
    return common >= 2 and common * 5 >= min(len(ours), len(theirs)) * 3


def _mark(tx: Transaction, key: str, text: str, channel: str, agent_id: str | None) -> None:
    said = notices.shortened(text, TEXT_CHARACTERS)
    tx.insert(Told, key=key, text=said, channel=channel, agent_id=agent_id, at=time.time())


def mark_alert(tx: Transaction, notice: Notice) -> None:
    if notice.ask_id:
        text = notice.title  # Every agent can read these records, and only the owner may read an ask.
    elif notice.kind in notices.SETTLES:
        text = f"{notice.name}: {notices.first_line(notice.text)}"
    else:
        text = notice.text
    _mark(tx, notice.key, text, "alert", notice.agent_id)


@topic.handles(contract.TOLD_MARK)
async def told_mark(notify: Notify, request: contract.ToldMark, call: Call) -> contract.Marked:
    key = key_of(request.key or " ".join(words_of(request.text)[:8]) or request.text)
    await notify.database.run(lambda tx: _mark(tx, key, request.text, request.channel, call.agent_id))
    return contract.Marked(key=key)


@topic.handles(contract.TOLD_CHECK)
async def told_check(notify: Notify, request: contract.ToldCheck, call: Call) -> contract.AlreadyTold:
    if not (request.key or request.text):
        raise Invalid("There is nothing to look for; give a `key`, a `text` or both.")
    key, words, now = request.key and key_of(request.key), set(words_of(request.text or "")), time.time()

    def view(tx: Transaction, record: Told) -> contract.ToldView:
        member = tx.find(Member, record.agent_id)
        facts = {"key": record.key, "text": record.text, "channel": record.channel}
        ago = max(0, int(now - record.at))
        return contract.ToldView(**facts, bot=member.name if member else "", at=moment(record.at), ago=ago)

    def search(tx: Transaction) -> list[contract.ToldView]:
        recent = tx.all(_NEWEST_FIRST.where(Told.at > now - request.days * 86400).limit(KEPT))
        found = [each for each in recent if each.key == key or (words and overlap(words, set(words_of(each.text))))]
        return [view(tx, record) for record in found[:MOST_MATCHES]]

    matches = await notify.database.run(search)
    return contract.AlreadyTold(told=bool(matches), matches=matches)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    """By its own limits, whatever `retention.days` is."""
    surplus = tx.first(_NEWEST_FIRST.offset(KEPT).limit(1))
    too_old = col(Told.at) < time.time() - contract.TOLD_DAYS * 86400
    old = select(Told.seq).where(too_old | (col(Told.seq) <= (surplus.seq if surplus else 0))).limit(PRUNE_ROWS)
    return tx.execute(sa.delete(Told).where(col(Told.seq).in_(old))).rowcount
