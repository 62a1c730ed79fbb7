"""A launch from its start to its end, across restarts of this service."""

import asyncio
import logging
import shutil
import time
from contextlib import suppress

from sqlmodel import select

from services.terminal import journal, launching, steering
from services.terminal.context import Terminal
from services.terminal.delivery import Delivery
from services.terminal.screen import last_text
from services.terminal.tables import Bookmark, Launch
from services.terminal.tmux import sessions
from services.terminal.tmux.pane import Pane, PaneGone, list_panes
from services.terminal.watcher import Watcher
from shared import secrets
from shared.contracts import terminal as contract
from shared.contracts.base import Call, Nothing
from shared.database import Transaction
from shared.errors import Conflict, TryLater
from shared.topic import Topic
from shared.waiting import wait_for

log = logging.getLogger(__name__)
topic = Topic[Terminal]()

QUIT_SECONDS = 30


@topic.handles(contract.LAUNCH)
async def launch(terminal: Terminal, request: contract.Launch, call: Call) -> Nothing:
    await terminal.need_settings()
    # The router loses sight of an agent that is moved away from a revoked host, and back.
    if running := next((each for each in terminal.watchers.values() if each.launch.agent_id == request.agent_id), None):
        return await _report_again(terminal, running.launch)
    private = terminal.settings.tmux_server == "private"
    socket = str(terminal.places.tmux_socket) if private else sessions.default_socket()
    token = secrets.new_token(secrets.AGENT_PREFIX)

    def record(tx: Transaction) -> Launch:
        if tx.first(select(Launch).where(Launch.agent_id == request.agent_id)):
            raise Conflict(f"{request.name} is already being started; see `backline status`.")
        fields = request.model_dump(include={"agent_id", "dir", "runtime"})
        digest = secrets.digest(token)
        fields |= {"was_ready": False, "resumed": False, "had_turn": True}
        tx.insert(Launch, id=request.launch_id, token_digest=digest, tmux_socket=socket, **fields)
        return tx.get(Launch, request.launch_id)

    row = await terminal.database.run(record)
    try:
        made = await asyncio.to_thread(launching.prepare, terminal.places, request, terminal.config.url, token)
        facts = {"conversation": made.conversation, "resumed": made.resumed, "had_turn": not made.resumed}
        await terminal.database.run(lambda tx: tx.update(Launch, row.id, config=str(made.config), **facts))
        await terminal.control(socket).connect()  # So that the server starts without the hub's secrets.
        pane_id, pid = await asyncio.to_thread(sessions.create, socket, request.name, row.id, made.script)
    except Exception:
        await _discard(terminal, row)
        raise
    _watch(terminal, await _adopt(terminal, row, pane_id, pid))
    await _router_has_heard(terminal)
    return Nothing()


async def _report_again(terminal: Terminal, running: Launch) -> Nothing:
    def report(tx: Transaction) -> bool:
        if row := tx.find(Launch, running.id):
            terminal.outbox.add(tx, _launched(row))
        return bool(row)

    if not await terminal.database.run(report):
        raise TryLater("Its last launch is just ending; try again.")
    await _router_has_heard(terminal)
    raise Conflict("It is still running on this host from before; stop it with `backline agent stop`, then start it.")


@topic.handles(contract.CHECK_OPTIONS)
async def check_options(terminal: Terminal, request: contract.CheckOptions, call: Call) -> Nothing:
    await asyncio.to_thread(launching.checked_options, terminal.places, request)
    return Nothing()


@topic.handles(contract.END)
async def end(terminal: Terminal, request: contract.End, call: Call) -> Nothing:
    if watcher := terminal.watchers.get(request.launch_id):
        watcher.asked_to_end = True
        try:
            await _close(watcher)
        finally:
            watcher.asked_to_end = watcher.ended.is_set()
    else:
        ended = contract.Ended(**dict(request), asked=True, detail="It was stopped.", at=time.time())
        await terminal.database.run(lambda tx: terminal.outbox.add(tx, ended))
    await _router_has_heard(terminal)
    return Nothing()


async def _close(watcher: Watcher) -> None:
    if watcher.delivery:  # A moment's wait keeps it from becoming uncertain.
        await wait_for(watcher.delivery.over, 3)
    with suppress(PaneGone):
        await watcher.look()  # A pane id means another pane once its server has been replaced.
        await asyncio.to_thread(sessions.close, watcher.pane.control.socket, watcher.pane.id)
    watcher.wake()
    if not await wait_for(watcher.ended, 10):
        raise TryLater("tmux did not close the pane; run `backline doctor`.")


@topic.handles(contract.RENAME)
async def rename(terminal: Terminal, request: contract.Rename, call: Call) -> Nothing:
    if watcher := terminal.watchers.get(request.launch_id):
        pane = watcher.pane
        await asyncio.to_thread(sessions.rename, pane.control.socket, pane.id, request.name, request.launch_id)
    return Nothing()


@topic.handles(contract.FORGET)
async def forget(terminal: Terminal, request: contract.Forget, call: Call) -> Nothing:
    await terminal.database.run(lambda tx: tx.delete(Bookmark, request.agent_id))
    await asyncio.to_thread(shutil.rmtree, terminal.places.kept(request.agent_id), ignore_errors=True)
    return Nothing()


@topic.handles(contract.CATCH_UP)
async def catch_up(terminal: Terminal, request: Nothing, call: Call) -> Nothing:
    async def look(watcher: Watcher) -> None:
        try:
            await watcher.look()
        except PaneGone:
            watcher.wake()
            if not await wait_for(watcher.ended, 15):
                raise TryLater("An agent's end is not yet recorded; try again.") from None

    await asyncio.gather(*map(look, terminal.watchers.values()))
    await _router_has_heard(terminal)
    return Nothing()


@topic.at_start
async def recover(terminal: Terminal) -> None:
    await asyncio.to_thread(launching.install_helpers, terminal.places)
    rows, attempts = await terminal.database.run(lambda tx: (tx.all(select(Launch)), tx.all(journal.UNSETTLED)))
    unsettled = {attempt.launch_id: attempt for attempt in attempts}
    steers = await terminal.database.run(lambda tx: steering.recover(terminal, tx))
    for row in rows:
        if found := row if row.pane else await _find_half_started(terminal, row):
            watcher = _watch(terminal, found)
            watcher.steers.offered = [steer for steer in steers if steer.launch_id == row.id]
            if attempt := unsettled.get(row.id):
                watcher.delivery = Delivery(
                    watcher,
                    attempt.message_id,
                    attempt.number,
                    attempt.text or "",
                    attempt.staged_at,
                    keyless=attempt.phase == "pushed",
                )

    def announce(tx: Transaction) -> None:
        launches = list(map(_launched, tx.all(select(Launch))))
        terminal.outbox.add(
            tx, contract.HostStarted(host_id=terminal.host_id, name=terminal.config.name, launches=launches)
        )

    await terminal.database.run(announce)


async def _find_half_started(terminal: Terminal, row: Launch) -> Launch | None:
    if sessions.is_listening(row.tmux_socket):
        for pane_id, listed in (await list_panes(terminal.control(row.tmux_socket))).items():
            if listed.launch_id == row.id:
                return await _adopt(terminal, row, pane_id, listed.pid)
    await _discard(terminal, row)
    return None


def _launched(row: Launch) -> contract.Launched:
    facts = {
        field: getattr(row, field)
        for field in ("agent_id", "tmux_socket", "pane", "token_digest", "conversation", "resumed")
    }
    return contract.Launched(launch_id=row.id, **facts)


async def _adopt(terminal: Terminal, row: Launch, pane_id: str, pid: int) -> Launch:
    def adopt(tx: Transaction) -> Launch:
        tx.update(Launch, row.id, pane=pane_id, pid=pid)
        adopted = tx.get(Launch, row.id)
        terminal.outbox.add(tx, _launched(adopted))
        return adopted

    return await terminal.database.run(adopt)


def _watch(terminal: Terminal, row: Launch) -> Watcher:
    assert row.pane and row.pid
    watcher = Watcher(terminal, row, Pane(terminal.control(row.tmux_socket), row.pane, row.pid))
    terminal.watchers[row.id] = watcher
    terminal.spawn(_watch_to_the_end(terminal, watcher))
    return watcher


async def _watch_to_the_end(terminal: Terminal, watcher: Watcher) -> None:
    await watcher.watch()
    while True:
        try:
            await _report_end(terminal, watcher)
            break
        except TryLater:
            await asyncio.sleep(0.25)
        except Exception:
            log.exception("Reporting an agent's end failed")
            await asyncio.sleep(5)
    del terminal.watchers[watcher.launch.id]
    watcher.ended.set()


async def _report_end(terminal: Terminal, watcher: Watcher) -> None:
    row, pane = watcher.launch, watcher.pane
    await watcher.hearing.read_spool()
    await watcher.recorder.finish()
    detail = "Its pane was closed." if await watcher.server_lives() else "Its tmux server has gone."
    if how := await pane.how_it_ended() if await watcher.server_lives() else None:
        detail = f"{row.runtime} {how}."
        if not watcher.senses.was_ready:  # Before its first prompt, the screen holds no one's work.
            said = last_text([row for row in await pane.recent_text(50) if not row.startswith("Pane is dead")], 4)
            detail += f" It said: {' '.join(said)[:400]}" if said else ""
    ended = contract.Ended(
        launch_id=row.id,
        agent_id=row.agent_id,
        asked=watcher.asked_to_end,
        quit=how == "exited with status 0" and await _was_quit(watcher),
        detail="It was stopped." if watcher.asked_to_end else detail,
        at=time.time(),
    )
    if how:
        await pane.close_dead()
    await _discard(terminal, row, ended)


async def _was_quit(watcher: Watcher) -> bool:
    """Where a shutdown also gives status 0, it takes a person at the pane."""
    if watcher.runtime.zero_when_killed and not await watcher.pane.visited_since(time.time() - QUIT_SECONDS):
        return False
    return watcher.senses.was_ready


async def _discard(terminal: Terminal, row: Launch, ended: contract.Ended | None = None) -> None:
    def discard(tx: Transaction) -> None:
        tx.delete(Launch, row.id)
        if ended:
            steering.cancel_all(tx, row.id)
            terminal.outbox.add(tx, ended)

    await terminal.database.run(discard)
    shutil.rmtree(terminal.places.launch(row.id), ignore_errors=True)
    terminal.places.launch_socket(row.id).unlink(missing_ok=True)


async def _router_has_heard(terminal: Terminal) -> None:
    if not await terminal.outbox.drained("router", within=10):
        raise TryLater("The router is slow to record this; check with `backline status`.")
