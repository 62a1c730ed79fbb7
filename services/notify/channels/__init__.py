"""The ways in which a notice leaves the hub."""

from collections.abc import Iterable

from services.notify.channels.apprise import Apprise
from services.notify.channels.base import Channel
from services.notify.channels.desktop import Desktop
from services.notify.channels.telegram import Telegram
from services.notify.channels.webhook import Webhook
from services.notify.context import Notify
from services.notify.tables import Notice
from shared.database import Transaction

FOR_THE_PERSON: list[Channel] = [Telegram(), Desktop(), Apprise()]
FOR_PROGRAMS: list[Channel] = [Webhook()]
"""These get every alert at once: no desk holds it, and no storm gathers it."""
ALL = [*FOR_THE_PERSON, *FOR_PROGRAMS]


def post(notify: Notify, tx: Transaction, notice: Notice, channels: Iterable[Channel]) -> None:
    for channel in channels:
        channel.take(notify, tx, notice)
