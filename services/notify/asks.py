"""An ask stands from when a dialog or a service opens it until it is answered, here or at the terminal."""

import time
from collections.abc import Sequence

import sqlalchemy as sa
from sqlmodel import col, select

from services.notify import policy
from services.notify.context import Notify
from services.notify.raising import Cause, consider, memory_of
from services.notify.tables import ASK_BY_ID, Ask, ask_view
from shared.contracts import asks as contract
from shared.contracts.agents import INSPECT_AGENT, AgentView, OneAgent
from shared.contracts.asks import CLOSED_BY, AskView, Choice, Closing
from shared.contracts.base import Call, Page
from shared.contracts.notify import AskEnded
from shared.contracts.terminal import PRESS_ANSWER, PressAnswer
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotFound
from shared.team import Member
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
_OPEN_OF_ONE = select(Ask).where(Ask.agent_id == sa.bindparam("agent_id"), _OPEN)


@topic.consumes(contract.AskRaised)
def raised(notify: Notify, tx: Transaction, event: contract.AskRaised) -> None:
    _open(notify, tx, event, agent_name=event.agent_name, host_id=event.host_id, launch_id=event.launch_id)


@topic.consumes(contract.AskPerson)
def asked_by_a_service(notify: Notify, tx: Transaction, event: contract.AskPerson) -> None:
    member = tx.find(Member, event.agent_id)  # If it is new, `follow_member` will name it.
    _open(
        notify, tx, event, agent_name=member.name if member else "", host_id="", launch_id="", answer_to=event.answer_to
    )


def _open(notify: Notify, tx: Transaction, event: contract.AskRaised | contract.AskPerson, **facts: str) -> None:
    if tx.first(ASK_BY_ID, id=event.ask_id):
        return
    asked = event.asked.model_dump_json()
    tx.insert(Ask, id=event.ask_id, agent_id=event.agent_id, asked=asked, opened_at=event.at, **facts)
    tx.after_commit(notify.ask_changes.announce)
    # With no dialog, a person at the pane would not see it.
    cause = Cause(ask_id=event.ask_id, never_held=isinstance(event, contract.AskPerson))
    consider(notify, tx, event.agent_id, policy.AskOpened(event.asked.text), event.at, cause)


@topic.consumes(contract.AskSettled)
def settled(notify: Notify, tx: Transaction, event: contract.AskSettled) -> None:
    for ask in _open_asks(tx, event.agent_id):
        if ask.id == event.ask_id if event.ask_id else not ask.answer_to:
            _close(notify, tx, ask, event.outcome, event.at)
            _settle_if_free(notify, tx, ask.agent_id, event.at)


def _close(notify: Notify, tx: Transaction, ask: Ask, outcome: Closing, at: float) -> None:
    tx.update(Ask, ask.seq, closed_at=at, outcome=outcome)
    if outcome != ask.outcome:
        notify.outbox.add(tx, AskEnded(ask_id=ask.id, outcome=outcome))


def _settle_if_free(notify: Notify, tx: Transaction, agent_id: str, at: float) -> None:
    if not in_the_way(tx, agent_id):
        consider(notify, tx, agent_id, policy.LastAskClosed(), at)


def _open_asks(tx: Transaction, agent_id: str) -> Sequence[Ask]:
    return tx.all(_OPEN_OF_ONE, agent_id=agent_id)


def in_the_way(tx: Transaction, agent_id: str) -> int:
    """How many asks the person's newest work waits on. One left over from earlier work would silence all later."""
    asks = _open_asks(tx, agent_id)
    return sum(not ask.answer_to or ask.opened_at >= memory_of(tx, agent_id).given_at for ask in asks)


def follow_member(notify: Notify, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if after and (not before or before.name != after.name):
        tx.execute(sa.update(Ask).where(col(Ask.agent_id) == after.id).values(agent_name=after.name))
    elif before and not after:
        for ask in _open_asks(tx, before.id):
            _close(notify, tx, ask, "agent_ended", time.time())


@topic.consumes(contract.AgentRenamed)
def renamed(notify: Notify, tx: Transaction, event: contract.AgentRenamed) -> None:
    """An older router may have left this in its outbox. `follow_member` does the work."""


def _get(tx: Transaction, ask_id: str) -> Ask:
    if ask := tx.first(ASK_BY_ID, id=ask_id):
        return ask
    raise NotFound(f"There is no ask {ask_id!r}; `backline asks` lists the open ones.")


@topic.handles(contract.LIST_ASKS)
async def list_asks(notify: Notify, request: contract.ListAsks, call: Call) -> Page[AskView]:
    query = select(Ask).where(_OPEN, Ask.seq > (request.position() or 0)).order_by(col(Ask.seq))
    if request.agent:
        query = query.where(Ask.agent_id == (await notify.bus.call(INSPECT_AGENT, OneAgent(name=request.agent))).id)
    rows = await notify.database.run(lambda tx: tx.all(query.limit(request.limit + 1)))
    page = rows[: request.limit]
    return Page(items=list(map(ask_view, page)), next=str(page[-1].seq) if len(rows) > len(page) else None)


@topic.handles(contract.GET_ASK)
async def get_ask(notify: Notify, request: contract.OneAsk, call: Call) -> AskView:
    return ask_view(await notify.database.run(lambda tx: _get(tx, request.id)))


@topic.handles(contract.ANSWER)
async def answer(notify: Notify, request: contract.Answer, call: Call) -> AskView:
    if (request.choice == "answer") != (request.text is not None):
        raise Invalid("`text` goes with the choice `answer`, and with no other.")
    agent = await notify.bus.call(INSPECT_AGENT, OneAgent(name=request.name))
    if ask_id := request.ask:
        ask = await notify.database.run(lambda tx: _get(tx, ask_id))
    else:
        ask = await _only_ask(notify, agent)
    if ask.agent_id != agent.id:
        raise NotFound(f"{ask.id} is an ask of {ask.agent_name}'s, not of {agent.name}'s; nothing was pressed.")
    if ask.answer_to:
        return await notify.database.run(lambda tx: _pass_on(notify, tx, ask.id, request))
    _check(ask_view(ask), request.choice)
    press = PressAnswer(launch_id=ask.launch_id, ask_id=ask.id, choice=request.choice, text=request.text)
    await notify.bus.call(PRESS_ANSWER, press, ask.host_id)

    def close(tx: Transaction) -> Ask:
        _close(notify, tx, tx.get(Ask, ask.seq), CLOSED_BY[request.choice], time.time())
        _settle_if_free(notify, tx, ask.agent_id, time.time())
        return tx.get(Ask, ask.seq)

    return ask_view(await notify.database.run(close))


def _pass_on(notify: Notify, tx: Transaction, ask_id: str, request: contract.Answer) -> AskView:
    """This settles no work: the answer is likely to start the turn that finishes it."""
    ask = _get(tx, ask_id)
    _check(view := ask_view(ask), request.choice)
    _close(notify, tx, ask, CLOSED_BY[request.choice], time.time())
    text = request.text and _option(view.options, request.text)
    answered = contract.AskAnswered(ask_id=ask.id, agent_id=ask.agent_id, choice=request.choice, text=text)
    notify.outbox.add(tx, answered, str(ask.answer_to))
    return ask_view(tx.get(Ask, ask.seq))


def _option(options: list[str], said: str) -> str:
    """A label comes before a number, as an option can itself be one."""
    by_number = {str(number): option for number, option in enumerate(options, 1)}
    return (by_number | {option.casefold(): option for option in options}).get(said.casefold(), said)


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


async def _only_ask(notify: Notify, agent: AgentView) -> Ask:
    at_a_dialog = agent.state == "waiting_for_human"
    deadline = time.monotonic() + ARRIVAL_SECONDS * at_a_dialog
    while True:
        change = notify.ask_changes.next
        asks = await notify.database.run(lambda tx: _open_asks(tx, agent.id))
        arrived = not at_a_dialog or any(not ask.answer_to for ask in asks)
        if arrived or not await wait_for(change, deadline - time.monotonic()):
            break
    if not asks:
        raise Conflict(f"{agent.name} is not asking anything, so nothing was pressed; see `backline asks`.")
    if len(asks) > 1 or not arrived:
        raise Conflict(
            f"{agent.name} has several asks open, so none was answered; "
            f"name one with `--ask ID`, from `backline asks {agent.name}`."
        )
    return asks[0]


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    old = select(Ask.seq).where(col(Ask.closed_at) < before).limit(PRUNE_ROWS)
    return tx.execute(sa.delete(Ask).where(col(Ask.seq).in_(old))).rowcount
