"""What the owner sees of the channels: past alerts, a test, and `doctor`'s findings."""

import asyncio
from collections import defaultdict

import sqlalchemy as sa
from sqlmodel import col, select

from services.notify import channels, notices
from services.notify.channels.queued import lane_name
from services.notify.context import Notify
from services.notify.tables import Notice, Post
from shared.contracts.base import Call, Nothing, Page, Paged, moment
from shared.contracts.hub import Check
from shared.contracts.notify import LIST_NOTICES, TEST_CHANNELS, NoticeView, PostView
from shared.database import Transaction
from shared.topic import PRUNE_ROWS, Topic

topic = Topic[Notify]()


@topic.at_start
async def resume(notify: Notify) -> None:
    for channel in channels.ALL:
        await channel.resume(notify)


@topic.handles(LIST_NOTICES)
async def list_notices(notify: Notify, request: Paged, call: Call) -> Page[NoticeView]:
    query, before = select(Notice).order_by(col(Notice.seq).desc()).limit(request.limit + 1), request.position()

    def read(tx: Transaction) -> Page[NoticeView]:
        rows = tx.all(query.where(Notice.seq < before) if before else query)
        page, posts = rows[: request.limit], defaultdict(list)
        theirs = select(Post).where(col(Post.notice_id).in_([notice.id for notice in page]), Post.state != "off")
        for post in tx.all(theirs.order_by(col(Post.seq))):
            name = lane_name(post.channel, post.target)
            posts[post.notice_id].append({"channel": name, "state": post.state, "detail": post.detail})
        items = [_view(notice, posts[notice.id]) for notice in page]
        return Page(items=items, next=str(page[-1].seq) if len(rows) > len(page) else None)

    return await notify.database.run(read)


def _view(notice: Notice, posts: object) -> NoticeView:
    facts = {field: getattr(notice, field) for field in ("id", "kind", "agent_id", "title", "text", "state")}
    return NoticeView.model_validate(facts | {"at": moment(notice.at), "channels": posts})


@topic.handles(TEST_CHANNELS)
async def test_channels(notify: Notify, request: Nothing, call: Call) -> Page[PostView]:
    await notify.need_settings()
    facts = {"kind": "test", "title": "Backline test", "text": "Alerts reach you here."}
    notice = await notify.database.run(lambda tx: notices.store(tx, **facts))
    tried = await asyncio.gather(*(channel.test(notify, notice) for channel in channels.ALL))
    return Page(items=[post for posts in tried for post in posts])


@topic.examines
async def checks(notify: Notify) -> list[Check]:
    return [check for channel in channels.ALL for check in await channel.examine(notify)]


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    on_its_way = sa.exists().where(col(Post.notice_id) == Notice.id, col(Post.state) == "waiting")
    finished = col(Notice.state).not_in(["new", "held", "gathered"])
    old = tx.execute(select(Notice.id).where(Notice.at < before, finished, ~on_its_way).limit(PRUNE_ROWS))
    if ids := old.scalars().all():
        tx.execute(sa.delete(Post).where(col(Post.notice_id).in_(ids)))
        tx.execute(sa.delete(Notice).where(col(Notice.id).in_(ids)))
    return len(ids)
