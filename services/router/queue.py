"""Each agent's queue: what enters it, what is on offer, and how a message leaves it."""

import asyncio
import time
from collections.abc import Callable, Container, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import TypeVar

import sqlalchemy as sa
from sqlmodel import col, select

from services.router import budget, feed, hops
from services.router.context import Router
from services.router.metrics import DELIVERY_SECONDS, OUTCOMES
from services.router.sanitise import label, preview, sanitise
from services.router.tables import WAITING, Agent, Body, Counter, Message, Step
from services.router.threads import seams
from shared.contracts.alerts import AlertRaised, AlertsCleared
from shared.contracts.messages import Outcome
from shared.contracts.terminal import Offer
from shared.contracts.turns import MessageSettled
from shared.database import Transaction
from shared.errors import Conflict, NotFound, TryLater
from shared.ids import new_id
from shared.topic import Topic

topic = Topic[Router]()
T = TypeVar("T")

OWNER = "owner"
HUB = "hub"
OWNER_IN_ROOM = "owner:room"  # Such a turn is the person's doing, but is no work given to that one agent.
ROOM = "room:"  # With its id, the sender of agents' posts. A room has a hop bound of its own.
FROM_THE_PERSON = (OWNER, OWNER_IN_ROOM)
PRIORITY, NORMAL, STEER = 0, 1, 2
JOINED_CHARACTERS = 50_000
TOO_DEEP = "too_deep"  # A stored outcome, which is shown as `held`.
TOO_DEEP_DETAIL = (
    "Agents have passed too many messages in a row with no file changed, so it waits for the owner. "
    "Do not send it again, here or anywhere else."
)

BY_ID = select(Message).where(Message.id == sa.bindparam("id"))
IN_ORDER = (
    select(Message)
    .where(Message.agent_id == sa.bindparam("agent_id"), WAITING)
    .order_by(col(Message.rank), col(Message.seq))
)
_HEAD = IN_ORDER.where(Message.outcome == "stored").limit(1)
_THE_PERSONS_HEAD = _HEAD.where(col(Message.sender).in_(FROM_THE_PERSON))
_OTHERS_HEAD = _HEAD.where(col(Message.sender).not_in(FROM_THE_PERSON))
_TAIL = IN_ORDER.where(Message.rank == NORMAL).order_by(None).order_by(col(Message.seq).desc()).limit(1)
_COUNT_WAITING = (
    sa.update(Agent)
    .where(col(Agent.id) == sa.bindparam("agent_id"))
    .values(waiting=col(Agent.waiting) + sa.bindparam("change"))
)


@dataclass
class Draft:
    """A message before it is stored."""

    id: str
    sender: str
    key: str
    raw_text: str
    priority: bool = False
    expires_in: float | None = None
    steer: bool = False
    via: str | None = None
    """Its envelope's words, if it comes from outside: `github issue:42`."""
    hop: int = 0
    author: str | None = None
    """The agent that wrote it, if `sender` is an outside service."""
    references: str = ""
    """For the agent alone: it is no part of the digest or the preview."""

    @property
    def rank(self) -> int:
        return STEER if self.steer else PRIORITY if self.priority else NORMAL

    @cached_property
    def text(self) -> str:
        return sanitise(self.raw_text, from_owner=self.sender in FROM_THE_PERSON)

    def copy_for(self, agent: Agent) -> "Draft":
        copy = replace(self, id=new_id(), key=f"{self.key} {agent.id}")
        copy.text = self.text  # Sanitised once.
        return copy

    def digest(self, agent: Agent) -> str:
        content = f"{self.sender} {agent.id} {self.rank} {self.expires_in} {self.text}"
        return sha256(content.encode()).hexdigest()[:32]

    def row(self, agent: Agent, sender_name: str) -> dict[str, object]:
        now = time.time()
        return {
            "id": self.id,
            "agent_id": agent.id,
            "agent_name": agent.name,
            "sender": self.sender,
            "sender_name": sender_name,
            "key": self.key,
            "digest": self.digest(agent),
            "rank": self.rank,
            "preview": preview(self.text),
            "outcome": "stored",
            "attempt": 1,
            "steps": [],
            "created_at": now,
            "expires_in": self.expires_in,
            "expires_at": self.expires_in and now + self.expires_in,
            "via": self.via and label(self.via),
            "hop": self.hop,
        }


def enqueue(router: Router, tx: Transaction, agent: Agent, draft: Draft, sender_name: str) -> None:
    too_deep = hops.is_too_deep(router, draft.hop) and not draft.sender.startswith(ROOM)
    held = {"outcome": TOO_DEEP, "detail": TOO_DEEP_DETAIL, "expires_in": None, "expires_at": None} if too_deep else {}
    tx.insert(Message, **draft.row(agent, sender_name) | held)
    tx.insert(Body, id=draft.id, text=seams.whole_text(tx, agent, draft.id, draft.text) + draft.references)
    tx.execute(_COUNT_WAITING, agent_id=agent.id, change=1)
    feed.record(router, tx, "message.held" if too_deep else "message.stored", agent, f"from {sender_name}", draft.id)
    if too_deep:
        author = tx.find(Agent, draft.author or draft.sender)
        text = (
            f"Message {draft.id} from {author.name if author else sender_name} to {agent.name} is held: agents have "
            f"passed {draft.hop - 1} in a row with no file changed. «{preview(draft.text)}» Let it through with "
            f"`backline queue release {draft.id}`, or drop it with `backline queue cancel {draft.id}`."
        )
        alert = AlertRaised(key=f"hop_limit:{draft.id}", kind="hop_limit", agent_id=agent.id, text=text, at=time.time())
        router.outbox.add(tx, alert)
        return
    if draft.expires_in:
        tx.after_commit(router.expiry_changes.announce)
    if (draft.priority or not agent.offered_id) if agent.launch_id else seams.sleeps(tx, agent):
        advance(router, tx, agent.id)


def join_the_last(tx: Transaction, agent: Agent, draft: Draft) -> bool:
    """Add this, under its own envelope, to the last waiting message, so that one turn answers both.

    That one must be from the same sender, and neither on offer nor shown in the inbox: its reader would miss the rest.
    """
    last = tx.first(_TAIL, agent_id=agent.id) if agent.waiting else None
    if not last or (last.sender, last.outcome) != (draft.sender, "stored") or last.attempt > 1:
        return False
    if last.id == agent.offered_id or last.seq <= (agent.inbox_read or 0):
        return False
    text = f"{tx.get(Body, last.id).text}\n\n[via:{label(draft.via or 'backline')}] {draft.text}"
    if len(text) > JOINED_CHARACTERS:
        return False
    tx.update(Body, last.id, text=text)
    tx.update(Message, last.seq, hop=min(last.hop, draft.hop))
    return True


def clear_held_alert(router: Router, tx: Transaction, message: Message) -> None:
    """Once the last of its agent's held messages has been dealt with."""
    if not tx.first(IN_ORDER.where(Message.outcome == TOO_DEEP).limit(1), agent_id=message.agent_id):
        router.outbox.add(tx, AlertsCleared(agent_id=message.agent_id, kinds=["hop_limit"]))


def queue_instead(router: Router, tx: Transaction, steer: Message) -> None:
    rank = PRIORITY if steer.sender.endswith(":high") else NORMAL  # A high subscription's batch goes first.
    tx.update(Message, steer.seq, outcome="stored", rank=rank, finished_at=None)
    tx.execute(_COUNT_WAITING, agent_id=steer.agent_id, change=1)
    advance(router, tx, steer.agent_id)


def is_from_telegram(message: Message) -> bool:
    return (message.via or "").startswith("telegram")


def tell_its_source(router: Router, tx: Transaction, message: Message, outcome: Outcome, detail: str) -> None:
    if is_from_telegram(message):
        settled = MessageSettled(message_id=message.id, agent_id=message.agent_id, outcome=outcome, detail=detail)
        router.outbox.add(tx, settled)


def notify_agent(router: Router, tx: Transaction, agent_id: str, text: str, priority: bool = False) -> None:
    """A notice from the hub itself. It never expires, and a full queue does not refuse it."""
    if agent := tx.find(Agent, agent_id):
        notice_id = new_id()
        enqueue(router, tx, agent, Draft(notice_id, HUB, notice_id, text, priority), "backline")


def sender_name(tx: Transaction, message: Message) -> str:
    """Today's name, so that a reply reaches a sender that was renamed."""
    if message.via or message.sender in (OWNER, HUB):
        return message.sender_name
    sender = tx.find(Agent, message.sender)
    return sender.name if sender else f"{message.sender_name}(forgotten)"


def envelope(tx: Transaction, message: Message) -> str:
    if message.via:
        return f"[via:{message.via} id:{message.id}]"
    sender = "" if message.sender == HUB else f" from:{sender_name(tx, message)}"
    return f"[via:backline{sender} id:{message.id}]"


def is_paused(agent: Agent) -> bool:
    return agent.paused or agent.restart_after is not None


def advance(router: Router, tx: Transaction, agent_id: str) -> None:
    """Offer the head of the queue, or start to take back an offer that is outranked or paused."""
    agent = tx.get(Agent, agent_id)
    if not agent.waiting or agent.held_by or not (agent.launch_id or seams.sleeps(tx, agent)):
        return
    if agent.spent_until and tx.first(_OTHERS_HEAD, agent_id=agent.id):
        budget.alert_once(router, tx, agent, time.time())
    head = None if is_paused(agent) else tx.first(_THE_PERSONS_HEAD if agent.spent_until else _HEAD, agent_id=agent.id)
    if (head and head.id) == agent.offered_id:
        return
    if offered_id := agent.offered_id:
        tx.after_commit(router.courier.outrank, agent_id)
        tx.after_commit(lambda: router.spawn(_make_way(router, agent_id, offered_id)))
    elif head and not agent.launch_id:
        seams.wake(tx, agent)
    elif head:
        tx.update(Agent, agent.id, offered_id=head.id)
        _send_offer(router, tx, agent, head)


def _send_offer(router: Router, tx: Transaction, agent: Agent, message: Message) -> None:
    offer = Offer(
        launch_id=agent.launch_id or "",
        message_id=message.id,
        attempt=message.attempt,
        envelope=envelope(tx, message),
        text=tx.get(Body, message.id).text,
        priority=message.rank == PRIORITY,
        created_at=message.created_at,
        expires_at=message.expires_at,
    )
    tx.after_commit(router.courier.offer, agent.id, agent.host_id, offer)


def repeat_offers(router: Router, tx: Transaction) -> None:
    """After either side restarts. The terminal's journal makes a repeat harmless."""
    for agent in tx.all(select(Agent).where(col(Agent.offered_id).is_not(None))):
        if message := tx.first(BY_ID, id=agent.offered_id):
            _send_offer(router, tx, agent, message)
            advance(router, tx, agent.id)


def retract_offer(router: Router, tx: Transaction, agent_id: str) -> None:
    tx.update(Agent, agent_id, offered_id=None)
    tx.after_commit(router.courier.drop, agent_id)


async def withdraw(router: Router, agent_id: str, message_ids: Container[str], work: Callable[[Transaction], T]) -> T:
    """Run `work` at a moment when none of these messages can be pasted."""

    def withdrawn(tx: Transaction) -> T:
        if not (agent := tx.find(Agent, agent_id)):
            raise NotFound("That agent has just been forgotten, and its messages cancelled.")
        if agent.offered_id and agent.offered_id in message_ids:
            retract_offer(router, tx, agent_id)
        result = work(tx)
        advance(router, tx, agent_id)
        return result

    async with router.courier.withheld(agent_id, message_ids):
        return await router.database.run(withdrawn)


async def take_offer_back(router: Router, agent: Agent) -> None:
    """For a queue that has just been paused. A paste that has begun is let finish."""
    if agent.offered_id:
        with suppress(Conflict):
            await withdraw(router, agent.id, [agent.offered_id], lambda tx: None)


async def _make_way(router: Router, agent_id: str, offered_id: str) -> None:
    with suppress(Conflict, NotFound):  # Too late: the terminal's next report advances the queue.
        while True:
            with suppress(TryLater):
                return await withdraw(router, agent_id, [offered_id], lambda tx: None)
            await asyncio.sleep(0.25)


def finish(
    router: Router,
    tx: Transaction,
    message: Message,
    outcome: Outcome,
    detail: str,
    at: float | None = None,
    steps: Sequence[Step] = (),
) -> None:
    """Take a message out of the queue. It must not be on offer."""
    at = at or time.time()
    agent = tx.get(Agent, message.agent_id)
    steps = [*message.steps, *steps, (at, outcome, detail)]
    tx.update(Message, message.seq, outcome=outcome, detail=detail, steps=steps, finished_at=at)
    tx.execute(_COUNT_WAITING, agent_id=agent.id, change=-1)
    feed.record(router, tx, f"message.{outcome}", agent, detail, message.id, at)
    tx.after_commit(OUTCOMES.labels(outcome).inc)
    if outcome in ("delivered", "shown"):
        tx.after_commit(DELIVERY_SECONDS.observe, at - message.created_at)
    tell_its_source(router, tx, message, outcome, detail)
    if message.outcome == TOO_DEEP:
        clear_held_alert(router, tx, message)
    if agent.held_by == message.id:
        release_hold(router, tx, agent)


def release_hold(router: Router, tx: Transaction, agent: Agent) -> None:
    tx.update(Agent, agent.id, held_by=None)
    # The time under the hold says nothing of whether a message is still wanted.
    tx.execute(
        sa.update(Message)
        .where(col(Message.agent_id) == agent.id, WAITING)
        .values(expires_at=col(Message.expires_in) + time.time())
    )
    tx.after_commit(router.expiry_changes.announce)
    router.outbox.add(tx, AlertsCleared(agent_id=agent.id, kinds=["uncertain_delivery"]))


@topic.at_start
async def resume_offers(router: Router) -> None:
    def next_epoch(tx: Transaction) -> int:
        last = tx.find(Counter, "epoch")
        # The clock keeps it rising even when the database has been replaced by an older copy.
        epoch = max(last.value + 1 if last else 0, int(time.time()))
        tx.put(Counter, "epoch", value=epoch)
        return epoch

    router.courier.epoch = await router.database.run(next_epoch)
    await router.database.run(lambda tx: repeat_offers(router, tx))
