"""Whoever acts on the ledger in one transaction: their session, their name, and how they are told things."""

import asyncio
import time
import unicodedata
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

from sqlalchemy import bindparam
from sqlmodel import col, select

from services.ledger.context import Ledger
from services.ledger.work import rows
from services.ledger.work.tables import ACTIVE, Notice, Session, Visitor
from shared.contracts.base import VISITOR, Call, Operation, RequestT
from shared.contracts.sessions import Answer
from shared.contracts.turns import MessageArrived
from shared.database import Transaction
from shared.errors import Conflict, NotFound, SignInNeeded, TryLater, nearest
from shared.ids import new_id
from shared.team import Member
from shared.topic import Topic

PERSON = "owner"
T = TypeVar("T")
AnswerT = TypeVar("AnswerT", bound=Answer)

_SESSION_OF = select(Session).where(Session.holder == bindparam("holder"), ACTIVE)
_NOTICES = select(Notice).where(Notice.holder == bindparam("holder")).order_by(col(Notice.at)).limit(20)


class NotHeardOf(TryLater):
    pass


class Actor:
    def __init__(self, ledger: Ledger, tx: Transaction, holder: str) -> None:
        self.ledger, self.tx, self.holder, self.now = ledger, tx, holder, time.time()
        self.is_person = holder == PERSON
        self._names = {PERSON: PERSON}

    @cached_property
    def member(self) -> Member | None:
        return self.tx.find(Member, self.holder)

    @property
    def repo(self) -> str | None:
        return self.member.repo if self.member else None

    def active_session(self) -> Session | None:
        return self.tx.first(_SESSION_OF, holder=self.holder)

    @cached_property
    def session(self) -> Session:
        """Opened if there is none."""
        return self.active_session() or rows.append(
            self.tx, Session,
            holder=self.holder, status="active", tasks_created=0, files_claimed=0, opened_at=self.now, **self.facts(),
        )  # fmt: skip

    def facts(self) -> dict[str, Any]:
        """What its session says of it."""
        if self.is_person:
            return {"name": PERSON, "ids": {}}
        if self.holder.startswith(VISITOR):
            if not (visitor := self.tx.find(Visitor, self.holder)):
                raise Conflict("The ledger does not know this visitor's process; PUT /api/ledger/visitors/me first.")
            if visitor.gone_at:
                raise SignInNeeded("This token's process has ended; run `backline mcp` for another.")
            return {"name": visitor.name, "host_id": visitor.host_id, "cwd": visitor.cwd, "ids": visitor.ids}
        if not (member := self.member):
            raise NotHeardOf("The ledger has not heard of this agent; try again, or run `backline doctor`.")
        ids = own_ids(agent=member.id, launch=member.launch_id)
        place = {"host_id": member.host_id, "cwd": member.dir}
        return {"name": member.name, "launch_id": member.launch_id, "ids": ids, **place}

    def name_of(self, holder: str) -> str:
        if holder not in self._names:
            known = self.tx.find(Visitor, holder) if holder.startswith(VISITOR) else self.tx.find(Member, holder)
            self._names[holder] = known.name if known else "(gone)"
        return self._names[holder]

    def holder_named(self, name: str) -> str:
        key = unicodedata.normalize("NFC", name).casefold().removeprefix("@")
        if key in ("me", "person", PERSON):
            return self.holder if key == "me" else PERSON
        if member := self.tx.find(Member, name) or self.tx.first(select(Member).where(Member.name_key == key)):
            return member.id
        if self.tx.find(Visitor, name):
            return name
        names = nearest(name, self.tx.execute(select(Member.name)).scalars())
        raise NotFound(f"There is no agent named {name!r}; use one of {', '.join([*names, 'me', 'person'])}.")

    def tell(self, holder: str, text: str, in_turn: bool = False) -> None:
        """Anyone who has no terminal finds it in their next answer."""
        if self.tx.find(Member, holder):
            message = {"id": new_id(), "agent_id": holder, "sender": "hub", "key": f"ledger:{new_id()}", "via": None}
            self.ledger.outbox.add(self.tx, MessageArrived.model_validate(message | {"text": text, "in_turn": in_turn}))
        else:
            self.tx.insert(Notice, id=new_id(), holder=holder, text=text, at=self.now)

    def with_notices(self, answer: AnswerT) -> AnswerT:
        if self.is_person or self.holder.startswith(VISITOR):
            for notice in self.tx.all(_NOTICES, holder=self.holder):
                answer.notices.append(notice.text)
                self.tx.delete(Notice, notice.id)
        return answer


def own_ids(**values: object) -> dict[str, dict[str, str]]:
    return {name: {"value": str(value), "evidence": "self"} for name, value in values.items() if value}


async def acting(ledger: Ledger, call: Call, work: Callable[[Actor], T]) -> T:
    def run(tx: Transaction) -> T:
        return work(Actor(ledger, tx, call.agent_id or PERSON))

    for _ in range(20):  # A new agent's token may reach the gateway before its name reaches us.
        try:
            return await ledger.database.run(run)
        except NotHeardOf:
            await asyncio.sleep(0.1)
    return await ledger.database.run(run)


def answers(
    topic: Topic[Ledger], operation: Operation[RequestT, AnswerT]
) -> Callable[[Callable[[Actor, RequestT], AnswerT]], Callable[[Actor, RequestT], AnswerT]]:
    """Handle an operation in one transaction."""

    def register(work: Callable[[Actor, RequestT], AnswerT]) -> Callable[[Actor, RequestT], AnswerT]:
        @topic.handles(operation)
        async def handle(ledger: Ledger, request: RequestT, call: Call) -> AnswerT:
            return await acting(ledger, call, lambda actor: actor.with_notices(work(actor, request)))

        return work

    return register
