"""Telegram belongs to `sources`. The outbox keeps a notice until that service has it."""

from services.notify.channels.base import Channel
from services.notify.context import Notify
from services.notify.tables import ASK_BY_ID, Notice, ask_view
from shared.contracts.notify import PostView, ShowAlert
from shared.contracts.telegram import TELEGRAM_STATUS, ReadStatus
from shared.database import Transaction
from shared.errors import Problem


class Telegram(Channel):
    name = "telegram"

    def take(self, notify: Notify, tx: Transaction, notice: Notice) -> None:
        ask = tx.first(ASK_BY_ID, id=notice.ask_id) if notice.ask_id else None
        facts = {field: getattr(notice, field) for field in ("agent_id", "kind", "title", "text", "message_id")}
        notify.outbox.add(tx, ShowAlert(key=notice.id, ask=ask_view(ask) if ask else None, **facts))

    def cannot_wait(self, notice: Notice) -> bool:
        return notice.ask_id is not None  # A summary has no buttons.

    async def test(self, notify: Notify, notice: Notice) -> list[PostView]:
        try:
            found = await notify.bus.call(TELEGRAM_STATUS, ReadStatus())
        except Problem as problem:
            return [PostView(channel=self.name, state="failed", detail=str(problem))]
        if not found.ready:
            detail = found.trouble or "Nobody is paired. " * bool(found.bot) + "Run `backline telegram setup`."
            return [PostView(channel=self.name, state="failed" if found.trouble else "off", detail=detail)]
        await notify.database.run(lambda tx: self.take(notify, tx, notice))
        detail = f"It is queued for the paired chat. {found.trouble or 'If it does not come, run `backline doctor`.'}"
        return [PostView(channel=self.name, state="waiting", detail=detail)]
