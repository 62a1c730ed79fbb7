"""An agent reads what waits for it, and acknowledges what it has read."""

import time

import sqlalchemy as sa
from sqlmodel import col

from services.router import hops, queue, timeline
from services.router.context import Router
from services.router.directory import own_agent
from services.router.messages import shown_outcome, views
from services.router.tables import Agent, Body, Message
from services.router.threads import reporting
from shared.contracts.base import Call, Page
from shared.contracts.messages import ACKNOWLEDGE, READ_INBOX, Acknowledge, InboxItem, ReadInbox, Receipt
from shared.contracts.terminal import Note
from shared.contracts.threads import without_references
from shared.database import Transaction
from shared.errors import NotFound
from shared.limits import PAGE_CHARACTERS
from shared.topic import Topic

topic = Topic[Router]()


@topic.handles(READ_INBOX)
async def read_inbox(router: Router, request: ReadInbox, call: Call) -> Page[InboxItem]:
    def read(tx: Transaction) -> Page[InboxItem]:
        agent = own_agent(tx, request.name, call)
        query = queue.IN_ORDER.where(Message.outcome != queue.TOO_DEEP).limit(request.limit + 1)
        if (position := request.position()) is not None:
            seq, rank = divmod(position, 2)
            query = query.where(sa.tuple_(col(Message.rank), col(Message.seq)) > sa.tuple_(rank, seq))
        page, size, newest, position = Page[InboxItem](items=[]), 0, 0, None
        for message in tx.all(query, agent_id=agent.id):
            if len(page.items) == request.limit or size > PAGE_CHARACTERS:
                page.next = str(position)
                break
            text = f"{queue.envelope(tx, message)} {tx.get(Body, message.id).text}"
            page.items.append(InboxItem(id=message.id, text=text, outcome=shown_outcome(agent, message.outcome)))
            size, position = size + len(text), message.seq * 2 + message.rank
            newest = max(newest, message.seq)
        if newest > (agent.inbox_read or 0):
            tx.update(Agent, agent.id, inbox_read=newest)
        return page

    return await router.database.run(read)


@topic.handles(ACKNOWLEDGE)
async def acknowledge(router: Router, request: Acknowledge, call: Call) -> Page[Receipt]:
    ids = dict.fromkeys(request.ids)

    def addressed(tx: Transaction, agent: Agent, message_id: str) -> Message:
        message = tx.first(queue.BY_ID, id=message_id)
        if not message or message.agent_id != agent.id or message.outcome == queue.TOO_DEEP:
            raise NotFound(f"{agent.name} has no message {message_id!r}; nothing was acknowledged.")
        return message

    def acknowledged(tx: Transaction) -> list[Message]:
        by = agent.name if call.agent_id else "the owner"
        unread = [message for each in ids if not (message := addressed(tx, agent, each)).finished_at]
        for message in unread:
            queue.finish(router, tx, message, "delivered", f"Acknowledged in the inbox by {by}.")
            text = f"{queue.envelope(tx, message)} {tx.get(Body, message.id).text}"
            timeline.record(
                router, tx, agent.id, Note(at=time.time(), kind="inbox", text=without_references(text), ref=message.id)
            )
        if unread:
            hops.begin_turn(tx, agent.id, min(message.hop for message in unread), time.time())
            reporting.settle(router, tx, agent.id)
        return [addressed(tx, agent, message_id) for message_id in ids]

    agent = await router.database.run(lambda tx: own_agent(tx, request.name, call))
    return Page(items=[*await views(router, await queue.withdraw(router, agent.id, ids, acknowledged))])
