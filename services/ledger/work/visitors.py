"""The processes of `backline mcp` outside a pane. One is reaped only once it is certainly gone."""

import asyncio
from contextlib import suppress

import sqlalchemy as sa
from sqlmodel import col, select

from services.ledger.context import Ledger
from services.ledger.work import sessions
from services.ledger.work.actors import Actor, acting, own_ids
from services.ledger.work.tables import Session, Task, Visitor
from services.ledger.work.wording import one_line
from shared.contracts import sessions as contract
from shared.contracts.base import Call, Nothing
from shared.contracts.presence import AWAIT_EXIT, LOCATE, Locate, Process
from shared.contracts.tokens import TokensRevoked
from shared.database import Transaction
from shared.errors import Conflict, Invalid, Problem
from shared.topic import Topic

topic = Topic[Ledger]()

RETRY_SECONDS = 1


def _visitor_id(call: Call) -> str:
    if not (call.agent_id and call.is_visitor):
        raise Invalid("This is for a token from POST /api/ledger/visitors; you have an identity already.")
    return call.agent_id


@topic.handles(contract.INTRODUCE)
async def introduce(ledger: Ledger, request: contract.Introduction, call: Call) -> contract.Introduced:
    visitor_id, process = _visitor_id(call), Process(**request.model_dump(include={*Process.model_fields}))
    place = await ledger.bus.call(LOCATE, Locate(process=process, host_id=call.visitors_host))
    ids = request.model_dump()["ids"] | own_ids(pid=request.pid, pid_start=request.started)
    name = one_line(ids["name"]["value"], 60) if "name" in ids else ""
    said = {"name": name or f"visitor-{request.pid}", "cwd": request.cwd, "ids": ids}

    def record(actor: Actor) -> bool:
        tx, known = actor.tx, actor.tx.find(Visitor, visitor_id)
        if known and known.process != dict(process):
            raise Conflict("This token is another process's; each needs its own, from POST /api/ledger/visitors.")
        if not (known and known.watched):
            tx.put(Visitor, visitor_id, process=dict(process), host_id=place.host_id, watched=place.sees_it, **said)
            if place.sees_it:
                tx.after_commit(_watch, ledger, tx.get(Visitor, visitor_id))
        tx.update(Visitor, visitor_id, **said)
        if session := actor.active_session():
            tx.update(Session, session.id, **actor.facts())
        return tx.get(Visitor, visitor_id).watched

    return contract.Introduced(watched=await acting(ledger, call, record))


@topic.handles(contract.LEAVE)
async def leave(ledger: Ledger, request: Nothing, call: Call) -> Nothing:
    _visitor_id(call)
    await acting(ledger, call, _reap)
    return Nothing()


def _reap(actor: Actor) -> None:
    if session := actor.active_session():
        sessions.end(actor, session, "reaped")
    actor.tx.update(Visitor, actor.holder, gone_at=actor.now)
    actor.ledger.outbox.add(actor.tx, TokensRevoked(agent_id=actor.holder, launch_id=None))


def _watch(ledger: Ledger, visitor: Visitor) -> None:
    async def until_gone() -> None:
        while True:
            with suppress(Problem):  # A host that is away proves nothing.
                seen = await ledger.bus.call(AWAIT_EXIT, Process(**visitor.process), visitor.host_id)
                if seen.running is False:
                    return await acting(ledger, Call(agent_id=visitor.id), _reap)
                continue
            await asyncio.sleep(RETRY_SECONDS)

    ledger.spawn(until_gone())


@topic.at_start
async def watch_again(ledger: Ledger) -> None:
    living = select(Visitor).where(col(Visitor.watched), col(Visitor.gone_at).is_(None))
    for visitor in await ledger.database.run(lambda tx: tx.all(living)):
        _watch(ledger, visitor)


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    owners = select(Task.owner).where(col(Task.owner).is_not(None))
    return tx.execute(sa.delete(Visitor).where(col(Visitor.gone_at) < before, col(Visitor.id).not_in(owners))).rowcount
