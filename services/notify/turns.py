"""Each agent's turns and merges, the notes that it may send the person, and reminders."""

import time

from services.notify import policy, told
from services.notify.asks import in_the_way
from services.notify.context import Notify
from services.notify.raising import Cause, consider, memory_of
from services.notify.tables import Episode
from shared.contracts.base import Call
from shared.contracts.notify import NOTIFY_PERSON, BranchMerged, Notified, NotifyPerson, ReminderCameDue
from shared.contracts.turns import TurnBegan, TurnEnded
from shared.database import Transaction
from shared.errors import NotAllowed
from shared.team import Member
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Notify]()

# An agent's call comes straight here, so it can be ahead of the news of its turn, which comes by way of the router.
ARRIVAL_SECONDS = 4


@topic.consumes(TurnBegan)
def began(notify: Notify, tx: Transaction, event: TurnBegan) -> None:
    otherwise: policy.Starter = "routine" if (event.via or "").startswith("routine") else "other"
    consider(notify, tx, event.agent_id, policy.Began("person" if event.by_person else otherwise), event.at)
    tx.after_commit(notify.turn_changes.announce)


@topic.consumes(TurnEnded)
def ended(notify: Notify, tx: Transaction, event: TurnEnded) -> None:
    asks = in_the_way(tx, event.agent_id)
    state: policy.Ending = "cut_off" if event.cut_off else event.state
    ending = policy.Ended(state, event.text, event.by_person, event.message_id, event.waiting, asks)
    consider(notify, tx, event.agent_id, ending, event.at)


@topic.consumes(BranchMerged)
def merged(notify: Notify, tx: Transaction, event: BranchMerged) -> None:
    consider(notify, tx, event.agent_id, policy.Merged(event.text, event.by_person), event.at)


@topic.consumes(ReminderCameDue)
def came_due(notify: Notify, tx: Transaction, event: ReminderCameDue) -> None:
    cause = Cause(key=told.key_of(f"remind-{event.id}"), never_held=True)
    consider(notify, tx, event.agent_id or "", policy.ReminderDue(event.text), event.at, cause)


def follow_member(notify: Notify, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if before and not after:
        tx.delete(Episode, before.id)
    tx.after_commit(notify.turn_changes.announce)


@topic.handles(NOTIFY_PERSON)
async def notify_person(notify: Notify, request: NotifyPerson, call: Call) -> Notified:
    if not (agent_id := call.agent_id):
        raise NotAllowed("Only an agent can notify the owner; to try your channels, run `backline notify test`.")

    def is_up_to_date(tx: Transaction) -> bool:
        member = tx.find(Member, agent_id)
        return member is not None and not (member.launch_id and memory_of(tx, agent_id).turn is None)

    await notify.need_settings()
    deadline = time.monotonic() + ARRIVAL_SECONDS
    while True:
        change = notify.turn_changes.next
        if await notify.database.run(is_up_to_date) or not await wait_for(change, deadline - time.monotonic()):
            break
    note = policy.Note(request.reason, request.text)
    raised = await notify.database.run(
        lambda tx: consider(notify, tx, agent_id, note, time.time(), Cause(never_held=True))
    )
    return Notified(id=raised[0].id if raised else None)
