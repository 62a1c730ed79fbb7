"""A notification on the desktop that the person used last."""

import asyncio
import math

from sqlmodel import select

from services.notify import notices
from services.notify.channels.queued import Off, Queued
from services.notify.context import Notify
from services.notify.tables import Notice
from shared.contracts import notify as contract
from shared.contracts.base import Nothing
from shared.errors import Problem, TryLater
from shared.team import Member

TEXT_CHARACTERS = 300


class Desktop(Queued):
    name = "desktop"
    patience_seconds = 600  # Later it would be noise, and `status` has what still stands.
    how_to_set_up = "Run `backline config set push.desktop true`."

    def targets(self, notify: Notify) -> list[str]:
        return [""] if notify.settings.push_desktop else []

    async def send(self, notify: Notify, target: str, notice: Notice) -> None:
        shown = contract.Notification(
            title=notice.title,
            text=notices.shortened(notice.text, TEXT_CHARACTERS),
            urgent=bool(notice.ask_id or notice.alert_key),
        )
        await notify.bus.call(contract.SHOW_ON_DESKTOP, shown, await _used_last(notify, await _hosts(notify, notice)))


async def _hosts(notify: Notify, notice: Notice) -> list[str]:
    """A joined host may hear only of its own agents."""
    hosts = [notice.host_id] if notice.host_id else []
    hosts += (await notify.bus.call(contract.OWN_HOSTS, Nothing())).items
    if notice.kind == "test":
        hosts += await notify.database.run(lambda tx: tx.execute(select(Member.host_id)).scalars().all())
    return [*dict.fromkeys(hosts)]


async def _used_last(notify: Notify, hosts: list[str]) -> str:
    async def look(host_id: str) -> contract.Desktop | None:
        try:
            return await notify.bus.call(contract.FIND_DESKTOP, Nothing(), host_id)
        except Problem:
            return None

    found = dict(zip(hosts, await asyncio.gather(*map(look, hosts)), strict=True))
    ages = {host: each.key_age for host, each in found.items() if each and each.present}
    if ages:
        return min(ages, key=lambda host: math.inf if (age := ages[host]) is None else age)
    if not any(found.values()):
        raise TryLater("No host is answering; see `backline doctor`.")
    raise Off("No host has a desktop. On Linux, the hub needs `notify-send` and the desktop session's environment.")
