"""The router's offers, and its questions about panes."""

import asyncio

from services.terminal import journal
from services.terminal.context import Terminal
from services.terminal.watcher import Watcher
from shared.contracts import terminal as contract
from shared.contracts.agents import Status
from shared.contracts.base import Call
from shared.errors import Conflict, NotFound
from shared.topic import Topic
from shared.waiting import wait_for

topic = Topic[Terminal]()


def _check_fence(watcher: Watcher, request: contract.Fenced) -> None:
    if request.fence < watcher.fence:
        raise Conflict("A later offer has been seen, so this one is stale.")
    watcher.fence = request.fence


@topic.handles(contract.OFFER)
async def offer(terminal: Terminal, request: contract.Offer, call: Call) -> Status:
    await terminal.need_settings()
    if not (watcher := terminal.watchers.get(request.launch_id)):
        raise NotFound("That launch has ended.")
    _check_fence(watcher, request)
    watcher.offer = request
    return await watcher.current_status()


@topic.handles(contract.RELEASE)
async def release(terminal: Terminal, request: contract.Fenced, call: Call) -> contract.Released:
    if watcher := terminal.watchers.get(request.launch_id):
        _check_fence(watcher, request)
        watcher.offer = None
        delivery = watcher.delivery if watcher.delivery and watcher.delivery.message_id == request.message_id else None
        # One that has not been pasted yet may still find the agent unready, and back out.
        if delivery and (delivery.under_way or not await wait_for(delivery.over, 1)):
            return contract.Released(released=False)
    pasted = await terminal.database.run(lambda tx: journal.blocks(tx, request.message_id, request.attempt))
    return contract.Released(released=not pasted)


@topic.handles(contract.OBSERVE)
async def observe(terminal: Terminal, request: contract.Observe, call: Call) -> contract.Statuses:
    known = [launch_id for launch_id in request.launch_ids if launch_id in terminal.watchers]
    statuses = await asyncio.gather(*(terminal.watchers[launch_id].current_status() for launch_id in known))
    return contract.Statuses(by_launch=dict(zip(known, statuses, strict=True)))
