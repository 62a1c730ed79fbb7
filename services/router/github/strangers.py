"""Asking GitHub who may push, and the owner's word on what a stranger wrote."""

import asyncio
import time
from dataclasses import replace
from functools import partial

from sqlalchemy import func
from sqlmodel import col, select

from services.router import events
from services.router.context import Router
from services.router.events import SourceEvent
from services.router.github import deciding, trust, work
from services.router.github.intake import QUESTIONS
from services.router.github.tables import KnownIssue
from services.router.github.trust import MustAsk
from shared.contracts.alerts import AlertsCleared
from shared.contracts.base import Call
from shared.contracts.events import DROP_EVENT, RELEASE_EVENT, EventView, OneEvent
from shared.contracts.github_wire import READ_PERMISSION, OneUser
from shared.contracts.hub import Check
from shared.database import Transaction
from shared.errors import Conflict, NotFound, Problem
from shared.topic import Topic

topic = Topic[Router]()

PATIENCE_SECONDS = 20  # For `sources`, which may only be restarting.
_CHECKING = select(SourceEvent).where(SourceEvent.outcome == "checking").order_by(col(SourceEvent.id)).limit(100)


@topic.at_start
async def start(router: Router) -> None:
    router.spawn(_check_forever(router))


async def _check_forever(router: Router) -> None:
    away_since = None
    while True:
        change = QUESTIONS.next
        try:
            found, question = await router.database.run(partial(_decide_in_order, router))
            if question:
                repo, asked = question
                push = None
                try:
                    push = (await router.bus.call(READ_PERMISSION, OneUser(repo=repo, login=asked.login))).push
                    away_since = None
                except Problem:
                    away_since = away_since or time.monotonic()
                    if time.monotonic() < away_since + PATIENCE_SECONDS:
                        raise
                await router.database.run(partial(trust.note_answer, question=asked, push=push))
        except Problem:
            await asyncio.sleep(0.5)
            continue
        if not found:
            away_since = None
            await change.wait()


def _decide_in_order(router: Router, tx: Transaction) -> tuple[bool, tuple[str, MustAsk] | None]:
    """Says whether any waited, and what the first that cannot be decided must ask."""
    waiting = tx.all(_CHECKING)
    with work.one_round(router, tx) as now:
        for event in waiting:
            try:
                deciding.decide(now, event, *deciding.read(event))
            except MustAsk as question:
                return True, (event.scope, question)
    return bool(waiting), None


def _take_held(router: Router, tx: Transaction, event_id: int) -> SourceEvent:
    if not (event := tx.find(SourceEvent, event_id)):
        raise NotFound(f"There is no event {event_id}; `backline events --held` lists the held ones.")
    if event.outcome != "held":
        raise Conflict(f"Event {event_id} is {event.outcome}, not held; `backline events --held` lists the held ones.")
    router.outbox.add(tx, AlertsCleared(agent_id="", kinds=["held_event"], keys=[deciding.alert_key(event)]))
    return event


@topic.handles(RELEASE_EVENT)
async def release(router: Router, request: OneEvent, call: Call) -> EventView:
    def let_through(tx: Transaction) -> EventView:
        event = _take_held(router, tx, request.id)
        issue, (_, happening) = tx.get(KnownIssue, event.thread), deciding.read(event)
        if not happening.writing and not issue.admitted:
            issue = deciding.admit(tx, issue, happening, "released")
            happening = replace(happening, kind="opened", label="")  # It stands for the labels that came after it.
        with work.one_round(router, tx) as now:
            deciding.deliver(now, event.id, issue, happening, deciding.plan(tx, issue, happening, None), None)
        return events.view(tx, tx.get(SourceEvent, event.id), call)

    return await router.database.run(let_through)


@topic.handles(DROP_EVENT)
async def drop(router: Router, request: OneEvent, call: Call) -> EventView:
    def dropped(tx: Transaction) -> EventView:
        event = _take_held(router, tx, request.id)
        tx.update(SourceEvent, event.id, outcome="dropped", reason="The owner dropped it.")
        return events.view(tx, tx.get(SourceEvent, event.id), call)

    return await router.database.run(dropped)


@topic.examines
async def examine(router: Router) -> list[Check]:
    count = select(func.count()).where(SourceEvent.outcome == "held")
    held = await router.database.run(lambda tx: tx.execute(count).scalar())
    detail = f"held for you to read with `backline events --held`: {held}"
    return [Check(name="GitHub events", ok=True, detail=detail)] if held else []
