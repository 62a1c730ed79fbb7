"""A channel whose notices wait in notify's own tables. Each target has a lane, so one that is down delays no other."""

import asyncio
import logging
import time
from abc import abstractmethod
from contextlib import suppress
from typing import ClassVar

import sqlalchemy as sa
from prometheus_client import Counter
from sqlmodel import col, select

from services.notify import notices
from services.notify.channels.base import Channel
from services.notify.context import Notify
from services.notify.tables import Notice, Post
from shared.contracts.hub import Check
from shared.contracts.notify import PostView
from shared.database import Transaction
from shared.errors import Problem, TryLater
from shared.waiting import wait_for

log = logging.getLogger(__name__)
POSTS = Counter("backline_alert_posts", "Attempts to send an alert.", ["channel", "outcome"])

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 1, 300
_WAITING = select(Post).where(Post.state == "waiting", Post.channel == sa.bindparam("channel"))
_HEAD = _WAITING.where(Post.target == sa.bindparam("target")).order_by(col(Post.seq)).limit(1)


class Refused(Exception):
    """Sending this notice again would not help."""


class Off(Exception):
    """There is nowhere to send it."""


def lane_name(channel: str, target: str) -> str:
    return f"{channel} {target}".strip()


class Queued(Channel):
    patience_seconds: ClassVar[float] = 86400
    skips_what_is_over: ClassVar[bool] = True
    how_to_set_up: ClassVar[str]

    @abstractmethod
    def targets(self, notify: Notify) -> list[str]:
        """Names that hold no secret. None at all while the channel is off."""

    @abstractmethod
    async def send(self, notify: Notify, target: str, notice: Notice) -> None:
        """Raise `Refused`, `Off`, or else a `Problem` to be tried again."""

    def take(self, notify: Notify, tx: Transaction, notice: Notice) -> None:
        for target in self.targets(notify):
            tx.insert(Post, notice_id=notice.id, channel=self.name, target=target, at=time.time(), state="waiting")
            tx.after_commit(self._wake, notify, target)

    async def resume(self, notify: Notify) -> None:
        lanes = _WAITING.with_only_columns(col(Post.target)).distinct()
        for target in await notify.database.run(lambda tx: tx.execute(lanes, channel=self.name).scalars().all()):
            self._wake(notify, target)

    async def test(self, notify: Notify, notice: Notice) -> list[PostView]:
        if not (targets := self.targets(notify)):
            return [PostView(channel=self.name, state="off", detail=self.how_to_set_up)]
        tried = await asyncio.gather(*(self._attempt(notify, target, notice) for target in targets))
        return [each.model_copy(update={"state": "failed"}) if each.state == "waiting" else each for each in tried]

    async def examine(self, notify: Notify) -> list[Check]:
        failing = _WAITING.where(col(Post.detail).is_not(None))
        fix = "Alerts wait, and are tried again. Once the cause is fixed, `backline notify test` confirms it."
        return [
            Check(name=f"alerts by {lane_name(self.name, post.target)}", ok=False, detail=post.detail or "", fix=fix)
            for post in await notify.database.run(lambda tx: tx.all(failing, channel=self.name))
        ]

    def _wake(self, notify: Notify, target: str) -> None:
        if (self.name, target) not in notify.lanes:
            notify.spawn(self._drain(notify, target))
        notify.lanes[self.name, target] = True

    async def _drain(self, notify: Notify, target: str) -> None:
        await notify.until_settings_are_known()
        lane, wait = (self.name, target), FIRST_RETRY_SECONDS
        try:
            while notify.lanes[lane]:
                notify.lanes[lane], change = False, notify.settings_changes.next
                with suppress(TryLater):
                    while await self._send_one(notify, target):
                        wait = FIRST_RETRY_SECONDS
                    continue
                notify.lanes[lane] = True
                await wait_for(change, wait)  # A new address or secret may be the cure.
                wait = min(wait * 2, LAST_RETRY_SECONDS)
        finally:
            del notify.lanes[lane]

    async def _send_one(self, notify: Notify, target: str) -> bool:
        """Return whether there was one, or raise `TryLater`."""
        if not (head := await notify.database.run(lambda tx: self._head(tx, target))):
            return False
        post, notice, over = head
        if over or time.time() - post.at > self.patience_seconds:
            why = "It was dealt with first." if over else f"It waited too long. {post.detail or ''}".strip()
            came = PostView(channel=self.name, state="dropped" if over else "failed", detail=why)
        else:
            came = await self._attempt(notify, target, notice)
        if came.state in ("waiting", "failed") and came.detail != post.detail:
            log.warning("An alert was not sent: %s", came.detail, extra={"channel": came.channel})
        await notify.database.run(lambda tx: tx.update(Post, post.seq, state=came.state, detail=came.detail))
        if came.state == "waiting":
            raise TryLater(came.detail or "")
        return True

    def _head(self, tx: Transaction, target: str) -> tuple[Post, Notice, bool] | None:
        if not (post := tx.first(_HEAD, channel=self.name, target=target)):
            return None
        notice = notices.find(tx, post.notice_id)
        return post, notice, self.skips_what_is_over and notices.is_over(tx, notice)

    async def _attempt(self, notify: Notify, target: str, notice: Notice) -> PostView:
        came = PostView(channel=lane_name(self.name, target), state="sent")
        try:
            if target not in self.targets(notify):
                raise Off("It has been turned off.")
            await self.send(notify, target, notice)
        except Off as error:
            came.state, came.detail = "off", str(error)
        except Refused as error:
            came.state, came.detail = "failed", str(error)
        except Problem as error:
            came.state, came.detail = "waiting", str(error)
        POSTS.labels(self.name, came.state).inc()
        return came
