"""An ask stands from when its dialog opens until it is answered, here or at the terminal."""

import time
from typing import cast

import sqlalchemy as sa
from sqlmodel import col, select

from services.notify.context import Notify
from services.notify.tables import Ask
from shared.contracts import asks as contract
from shared.contracts.agents import INSPECT_AGENT, AgentView, OneAgent
from shared.contracts.asks import CLOSED_BY, Asked, AskView, Choice, Closing
from shared.contracts.base import Call, Page, moment
from shared.contracts.terminal import PRESS_ANSWER, PressAnswer
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotFound
from shared.topic import PRUNE_ROWS, Topic
from shared.waiting import wait_for

topic = Topic[Notify]()

# An agent's state is read from its pane, so it can be ahead of the ask, which comes by way of the router.
ARRIVAL_SECONDS = 7
COMMANDS: dict[Choice, str] = {
    "approve": "approve",
    "approve_for_conversation": "approve --conversation",
    "deny": "deny",
    "answer": "answer",
}
_OPEN = col(Ask.closed_at).is_(None)


@topic.consumes(contract.AskRaised)
def raised(notify: Notify, tx: Transaction, event: contract.AskRaised) -> None:
    if not _find(tx, event.ask_id):
        facts = event.model_dump(include={"agent_id", "agent_name", "host_id", "launch_id"})
        tx.insert(Ask, id=event.ask_id, asked=event.asked.model_dump_json(), opened_at=event.at, **facts)
        tx.after_commit(notify.ask_changes.announce)


@topic.consumes(contract.AskSettled)
def settled(notify: Notify, tx: Transaction, event: contract.AskSettled) -> None:
    chosen = sa.update(Ask).where(col(Ask.agent_id) == event.agent_id, _OPEN)
    chosen = chosen.where(col(Ask.id) == event.ask_id) if event.ask_id else chosen
    tx.execute(chosen.values(closed_at=event.at, outcome=event.outcome))


@topic.consumes(contract.AgentRenamed)
def renamed(notify: Notify, tx: Transaction, event: contract.AgentRenamed) -> None:
    tx.execute(sa.update(Ask).where(col(Ask.agent_id) == event.agent_id).values(agent_name=event.name))


def _find(tx: Transaction, ask_id: str) -> Ask | None:
    return tx.first(select(Ask).where(Ask.id == ask_id))


def _get(tx: Transaction, ask_id: str) -> Ask:
    if ask := _find(tx, ask_id):
        return ask
    raise NotFound(f"There is no ask {ask_id!r}; `backline asks` lists the open ones.")


def _view(ask: Ask) -> AskView:
    return AskView(
        **dict(Asked.model_validate_json(ask.asked)),
        id=ask.id,
        agent=ask.agent_name,
        opened_at=moment(ask.opened_at),
        closed_at=moment(ask.closed_at) if ask.closed_at else None,
        outcome=cast(Closing | None, ask.outcome),
    )


@topic.handles(contract.LIST_ASKS)
async def list_asks(notify: Notify, request: contract.ListAsks, call: Call) -> Page[AskView]:
    query = select(Ask).where(_OPEN, Ask.seq > (request.position() or 0)).order_by(col(Ask.seq))
    if request.agent:
        query = query.where(Ask.agent_id == (await notify.bus.call(INSPECT_AGENT, OneAgent(name=request.agent))).id)
    rows = await notify.database.run(lambda tx: tx.all(query.limit(request.limit + 1)))
    page = rows[: request.limit]
    return Page(items=list(map(_view, page)), next=str(page[-1].seq) if len(rows) > len(page) else None)


@topic.handles(contract.GET_ASK)
async def get_ask(notify: Notify, request: contract.OneAsk, call: Call) -> AskView:
    return _view(await notify.database.run(lambda tx: _get(tx, request.id)))


@topic.handles(contract.ANSWER)
async def answer(notify: Notify, request: contract.Answer, call: Call) -> AskView:
    if (request.choice == "answer") != (request.text is not None):
        raise Invalid("`text` goes with the choice `answer`, and with no other.")
    agent = await notify.bus.call(INSPECT_AGENT, OneAgent(name=request.name))
    if ask_id := request.ask:
        ask = await notify.database.run(lambda tx: _get(tx, ask_id))
    else:
        ask = await _open_ask(notify, agent)
    if ask.agent_id != agent.id:
        raise NotFound(f"{ask.id} is an ask of {ask.agent_name}'s, not of {agent.name}'s; nothing was pressed.")
    _check(_view(ask), request.choice)
    press = PressAnswer(launch_id=ask.launch_id, ask_id=ask.id, choice=request.choice, text=request.text)
    await notify.bus.call(PRESS_ANSWER, press, ask.host_id)

    def close(tx: Transaction) -> Ask:
        tx.update(Ask, ask.seq, closed_at=time.time(), outcome=CLOSED_BY[request.choice])
        return tx.get(Ask, ask.seq)

    return _view(await notify.database.run(close))


def _check(ask: AskView, choice: Choice) -> None:
    if ask.outcome:
        raise Conflict(
            f"{ask.id} is closed ({ask.outcome.replace('_', ' ')}), so nothing was pressed; see `backline asks`."
        )
    if choice not in ask.choices:
        ways = "".join(f"`backline agent {COMMANDS[each]}`, " for each in ask.choices)
        raise Conflict(
            f"This {ask.kind} cannot be answered that way, so nothing was pressed. "
            f"Use {ways}{'or ' * bool(ways)}`backline agent attach {ask.agent}`."
        )


async def _open_ask(notify: Notify, agent: AgentView) -> Ask:
    latest = select(Ask).where(Ask.agent_id == agent.id, _OPEN).order_by(col(Ask.seq).desc())
    deadline = time.monotonic() + ARRIVAL_SECONDS * (agent.state == "waiting_for_human")
    while True:
        change = notify.ask_changes.next
        if ask := await notify.database.run(lambda tx: tx.first(latest)):
            return ask
        if not await wait_for(change, deadline - time.monotonic()):
            raise Conflict(f"{agent.name} is not asking anything, so nothing was pressed; see `backline asks`.")


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    old = select(Ask.seq).where(col(Ask.closed_at) < before).limit(PRUNE_ROWS)
    return tx.execute(sa.delete(Ask).where(col(Ask.seq).in_(old))).rowcount
