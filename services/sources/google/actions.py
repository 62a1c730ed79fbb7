"""Nothing goes out without a yes, and nothing goes out twice.

An action is `asked`, then `approved`. It is committed as `sending` before its request leaves, and goes back to
`approved` only when that request has certainly done nothing. Any other `sending` is settled by looking it up.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

from sqlmodel import col, delete, select

from services.sources.context import Sources
from services.sources.google import grants
from services.sources.google.accounts import Account, Google, google_of
from services.sources.google.calls import Json, Method, NoAnswer, NotSent
from services.sources.google.tables import Action, Letter
from shared.contracts import google as contract
from shared.contracts.alerts import AlertRaised, AlertsCleared
from shared.contracts.asks import AskAnswered, Asked, AskPerson
from shared.contracts.base import Call
from shared.contracts.google import ActionView
from shared.contracts.turns import MessageArrived
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotFound, Problem, TryLater
from shared.ids import new_id
from shared.team import Member
from shared.topic import Topic

topic = Topic[Sources]()

OPEN = ("asked", "approved", "sending")
MAX_OPEN = 20
RETRY_SECONDS = 3600  # An approved mail waits this long for a Google that cannot be reached.
LOOK_UP_PAUSES = (0, 1, 2, 4, 8)
WAITS = "The owner is asked. Do not repeat this call: a message will tell you what came of it."


@dataclass(frozen=True)
class Kind:
    grant: str
    ability: str
    done: str
    method: Callable[[Google, Account, Action], Awaitable[Method]]
    look_up: Callable[[Google, Account, Action], Awaitable[Json | None]]


KINDS: dict[str, Kind] = {}


@dataclass
class Proposal:
    kind: str
    title: str
    text: str
    arguments: Json
    mail: bytes | None = None
    unshown: str = ""
    """What else tells it from another with the same text."""


def asker(call: Call) -> str:
    if not call.agent_id:
        raise Invalid("An agent asks for this, and you approve it; use a token from `backline token --agent NAME`.")
    return call.agent_id


def _view(action: Action) -> ActionView:
    return ActionView.model_validate(action, from_attributes=True)


async def propose(sources: Sources, agent_id: str, account: Account, proposal: Proposal) -> ActionView:
    digest = sha256(f"{proposal.text}\0{proposal.unshown}".encode()).hexdigest()

    def store(tx: Transaction) -> ActionView:
        waiting = tx.all(select(Action).where(Action.agent_id == agent_id, col(Action.outcome).in_(OPEN)))
        if twin := next((each for each in waiting if each.digest == digest), None):
            return _view(twin)
        if len(waiting) >= MAX_OPEN:
            raise Conflict(f"{MAX_OPEN} of your requests wait for the owner already; wait for an answer.")
        action_id, now = new_id(), time.time()
        tx.insert(
            Action, id=action_id, agent_id=agent_id, account=account.address, kind=proposal.kind, title=proposal.title,
            digest=digest, outcome="asked", detail=WAITS, arguments=proposal.arguments, at=now,
        )  # fmt: skip
        if proposal.mail:
            tx.insert(Letter, id=action_id, raw=proposal.mail)
        asked = Asked(kind="permission", text=proposal.text, options=[], choices=["approve", "deny"])
        sources.outbox.add(tx, AskPerson(ask_id=action_id, agent_id=agent_id, asked=asked, answer_to="sources", at=now))
        return _view(tx.get(Action, action_id))

    view = await sources.database.run(store)
    await sources.outbox.drained("notify")
    return view


@topic.consumes(AskAnswered)
def answered(sources: Sources, tx: Transaction, event: AskAnswered) -> None:
    if not (action := tx.find(Action, event.ask_id)) or action.outcome != "asked":
        return
    kind = KINDS[action.kind]
    if event.choice != "approve":
        _end(sources, tx, action, "denied", f"was not {kind.done}: the owner said no.")
    elif kind.grant not in grants.tools_of(tx, action.agent_id):
        _end(sources, tx, action, "failed", f"was not {kind.done}: the agent's grant has been revoked.")
    else:
        tx.update(Action, action.id, outcome="approved", detail="The owner has approved it.", at=time.time())
        tx.after_commit(lambda: sources.spawn(_carry_out(sources, action.id)))


@topic.at_start
async def resume(sources: Sources) -> None:
    unfinished = select(Action).where(col(Action.outcome).in_(["approved", "sending"]))
    for action in await sources.database.run(lambda tx: tx.all(unfinished)):
        sources.spawn(_carry_out(sources, action.id))


async def _carry_out(sources: Sources, action_id: str) -> None:
    pause = 1.0
    while True:
        with suppress(TryLater):  # The database or the settings are away. The row says what is still safe.
            action = await sources.database.run(lambda tx: tx.get(Action, action_id))
            if action.outcome not in ("approved", "sending"):
                return
            if await (_attempt if action.outcome == "approved" else _settle)(google_of(sources), action):
                continue
        await asyncio.sleep(pause)
        pause = min(pause * 2, 60)


async def _attempt(google: Google, action: Action) -> bool:
    """False if it is to be tried again after a pause."""
    sources, kind, left = google.sources, KINDS[action.kind], False
    try:
        account, api = google.account(action.account, kind.ability), await google.api()
        request = await api.prepare(account, await kind.method(google, account, action))
        await mark(sources, action.id, "sending")
        left = True
        reply = await api.send(account, request)
    except TryLater:
        raise
    except Problem as problem:
        if left and isinstance(problem, NoAnswer):
            return True
        if isinstance(problem, NotSent | NoAnswer) and time.time() < action.at + RETRY_SECONDS:
            await mark(sources, action.id, "approved")
            return False
        await end(sources, action, "failed", f"was not {kind.done}. {problem}")
    else:
        await end(sources, action, "done", _done(kind, reply))
    return True


async def _settle(google: Google, action: Action) -> bool:
    kind = KINDS[action.kind]
    await google.sources.need_settings()
    for pause in LOOK_UP_PAUSES:  # Search lags a send.
        await asyncio.sleep(pause)
        with suppress(Conflict, NotFound):
            if (found := await kind.look_up(google, google.find(action.account), action)) is not None:
                await end(google.sources, action, "done", _done(kind, found))
                return True
    words = f"may or may not have been {kind.done}: Google's answer was lost. It will not be tried again unasked."
    await end(google.sources, action, "uncertain", f"{words} Look in {action.account} before it is repeated.")
    return True


def _done(kind: Kind, reply: Json) -> str:
    return f"was {kind.done}" + (f" (id {reply['id']})." if "id" in reply else ".")


async def mark(sources: Sources, action_id: str, outcome: str) -> None:
    await sources.database.run(lambda tx: tx.update(Action, action_id, outcome=outcome))


async def end(sources: Sources, action: Action, outcome: str, words: str) -> None:
    await sources.database.run(lambda tx: _end(sources, tx, action, outcome, words))


def _end(sources: Sources, tx: Transaction, action: Action, outcome: str, words: str) -> None:
    detail, now = f"{action.title} {words}", time.time()
    tx.update(Action, action.id, outcome=outcome, detail=detail, at=now)
    tx.delete(Letter, action.id)
    told = MessageArrived(
        id=new_id(),
        agent_id=action.agent_id,
        sender="google",
        key=action.id,
        via="google",
        text=f"{action.id}: {detail}",
    )
    sources.outbox.add(tx, told)
    if outcome in ("failed", "uncertain"):  # The person said yes, and believes it done.
        key, text = _alert_key(action.id), f"{detail} `backline google outcome {action.id}` clears this."
        alert = AlertRaised(key=key, kind="uncertain_send", agent_id=action.agent_id, text=text, at=now)
        sources.outbox.add(tx, alert)


def _alert_key(action_id: str) -> str:
    return f"google_action:{action_id}"


@topic.handles(contract.GET_ACTION)
async def get_action(sources: Sources, request: contract.OneAction, call: Call) -> ActionView:
    """Once the owner has read how it ended, its alert has done its job."""

    def read(tx: Transaction) -> ActionView:
        action = tx.find(Action, request.id)
        if not action or call.agent_id not in (None, action.agent_id):
            raise NotFound(f"There is no mail or calendar change {request.id}; use the id that the tool gave.")
        if not call.agent_id and action.outcome in ("failed", "uncertain"):
            sources.outbox.add(tx, AlertsCleared(agent_id="", kinds=[], keys=[_alert_key(action.id)]))
        return _view(action)

    return await sources.database.run(read)


def forget(sources: Sources, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if before and not after:
        for action in tx.all(select(Action).filter_by(agent_id=before.id, outcome="asked")):
            tx.delete(Action, action.id)
            tx.delete(Letter, action.id)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    return tx.execute(delete(Action).where(col(Action.outcome).not_in(OPEN), col(Action.at) < before)).rowcount
