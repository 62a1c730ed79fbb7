"""The reply to one message: what its agent said next, unless another prompt came first."""

import time

from sqlmodel import col, select

from services.router import feed
from services.router.context import Router
from services.router.directory import live_statuses
from services.router.messages import shown_outcome, visible_message
from services.router.tables import Agent, Entry, Message
from shared.contracts.base import Call
from shared.contracts.timeline import AWAIT_REPLY, AwaitReply, Reply
from shared.database import Transaction
from shared.errors import Conflict
from shared.topic import Topic

topic = Topic[Router]()

LOOK_SECONDS = 2
_ON_ITS_WAY = ("stored", "held", "offered")


@topic.handles(AWAIT_REPLY)
async def await_reply(router: Router, request: AwaitReply, call: Call) -> Reply:
    def read(tx: Transaction) -> tuple[Reply, Agent | None]:
        message = visible_message(tx, request.id, call)
        if call.agent_id == message.agent_id == message.sender:
            raise Conflict(f"{message.id} is stored, but you cannot wait for your own reply; end your turn.")
        agent = tx.find(Agent, message.agent_id)
        return _reply(tx, message, agent), agent

    def is_final(found: tuple[Reply, object]) -> bool:
        return found[0].reply is not None or found[0].why_not is not None

    deadline = time.monotonic() + request.wait
    while True:
        seconds = min(LOOK_SECONDS, deadline - time.monotonic())
        reply, agent = await feed.until(router, read, is_final, seconds, router.timeline_changes)
        if not agent or is_final((reply, agent)) or time.monotonic() >= deadline:
            return reply
        await live_statuses(router, [agent])  # Only a look finds a turn that was ended by Esc.


def _reply(tx: Transaction, message: Message, agent: Agent | None) -> Reply:
    reply = Reply(id=message.id, outcome=shown_outcome(agent, message.outcome))
    if message.outcome in _ON_ITS_WAY:
        return reply
    entries = select(Entry).where(Entry.agent_id == message.agent_id).order_by(col(Entry.id)).limit(1)
    # By its `ref` alone, or the planner may walk the agent's whole timeline.
    prompts = [
        entry for entry in tx.all(select(Entry).where(Entry.ref == message.id)) if entry.agent_id == message.agent_id
    ]
    prompt = min(prompts, key=lambda entry: entry.id, default=None)
    # A crash can make a hook be heard twice.
    ends_a_turn = col(Entry.kind).in_(["prompt", "reply", "no_reply"]) & col(Entry.ref).is_distinct_from(message.id)
    if message.outcome not in ("delivered", "handed_off"):
        reply.why_not = f"It is {message.outcome.replace('_', ' ')}. {message.detail}"
    elif prompt and (ending := tx.first(entries.where(Entry.id > prompt.id, ends_a_turn))):
        if ending.kind == "reply":
            reply.reply = ending.text
        else:
            reply.why_not = ending.text if ending.kind == "no_reply" else "Another prompt came before any reply."
    elif not (agent and agent.launch_id):
        reply.why_not = "Its agent has no session, and no reply was recorded."
    return reply
