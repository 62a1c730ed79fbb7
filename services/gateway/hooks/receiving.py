"""`POST /hook/{id}`."""

import asyncio
import base64
import logging
import re
import time
from functools import partial

import sqlalchemy as sa
from sqlalchemy.exc import IntegrityError
from sqlmodel import col, select
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from services.gateway.context import Gateway
from services.gateway.hooks import forms, keys, proofs
from services.gateway.hooks.proofs import Proof
from services.gateway.hooks.tables import Accepted, Hook
from services.gateway.hooks.wording import Arrival, message
from shared import secrets
from shared.contracts.base import Event
from shared.contracts.speech import RecordingArrived, Transcribed
from shared.database import Transaction
from shared.errors import NotFound, Problem, SignInNeeded
from shared.http import read_body
from shared.ids import new_id
from shared.topic import PRUNE_ROWS, Topic

log = logging.getLogger(__name__)
topic = Topic[Gateway]()

READ_SECONDS = 60
NO_SUCH_HOOK = "There is no such hook; `backline hook list` shows the URLs."
REPLAYED = "Replayed: this call was accepted once already, and is not taken again. Sign a new one afresh."
_COUNT = sa.update(Hook).where(col(Hook.id) == sa.bindparam("hook_id")).values(calls=col(Hook.calls) + 1)


def add_routes(gateway: Gateway) -> None:
    async def endpoint(request: Request) -> Response:
        hook_id = request.path_params["id"]
        if not (hook := hook_id.isalnum() and await gateway.database.run(lambda tx: tx.find(Hook, hook_id))):
            raise NotFound(NO_SUCH_HOOK)
        try:
            return JSONResponse(await _receive(gateway, hook, request))
        except Problem as problem:
            log.info("Hook %s refused a call: %s", hook.id, problem)
            raise

    for path in ("/hook/{id}", "/hook/{id}/"):  # Few senders follow a redirect.
        gateway.app.add_route(path, endpoint, methods=["POST"])


async def _receive(gateway: Gateway, hook: Hook, request: Request) -> dict[str, str | None]:
    headers = request.headers
    is_multipart = forms.media_type(headers) == forms.MULTIPART
    body = await _read(request, forms.MAX_FORM_BYTES if is_multipart else forms.MAX_BODY_BYTES)
    proof = proofs.verify(headers, body, *keys.of(gateway, hook), time.time())
    form, audio = await forms.multipart(headers, body) if is_multipart else ({}, b"")
    if proof.test or (form.get("test") == "true" and (proof.kind == "index" or form["source"] == forms.RING)):
        await _accept(gateway, hook, proof, None)
        log.info("Hook %s got a test event", hook.id)
        return {"id": None, "outcome": "test"}
    event_name = headers.get("x-github-event", "") if proof.kind == "github" else ""
    arrival = Arrival(
        id=new_id(),
        agent_id=hook.agent_id,
        hook_id=hook.id,
        hook_name=hook.name,
        by_person=proof.kind == "index" and is_multipart,
        github_event=event_name if re.fullmatch("[a-z_0-9]{1,50}", event_name) else None,
        payload=form or _payload(headers, body, proof),
    )
    event: Event = message(arrival)
    if audio:
        event = RecordingArrived(
            id=arrival.id, audio=base64.b64encode(audio).decode(), context=arrival.model_dump_json()
        )
    await _accept(gateway, hook, proof, event)
    return {"id": arrival.id, "outcome": "stored"}


async def _read(request: Request, limit: int) -> bytes:
    try:
        async with asyncio.timeout(READ_SECONDS):
            return await read_body(request, limit, forms.TOO_LARGE)
    except TimeoutError:
        raise Problem(f"The body took over {READ_SECONDS} s to arrive; send it again.", 408) from None


def _payload(headers: Headers, body: bytes, proof: Proof) -> forms.Form | str:
    text = body.decode("utf-8-sig", "replace")
    form = forms.url_encoded(headers, text)
    if form and proof.kind == "github" and isinstance(inner := form.get("payload"), str):
        return inner
    return form or text


async def _accept(gateway: Gateway, hook: Hook, proof: Proof, event: Event | None) -> None:
    """Without an event, it is a test."""
    key = proof.once and secrets.digest(f"{hook.id} {proof.kind} {proof.once}")
    try:
        fresh = await gateway.database.run(partial(_store, gateway, hook.id, key, event))
    except IntegrityError:  # Another gateway took the same call at the same moment.
        fresh = False
    if not fresh:
        raise SignInNeeded(REPLAYED)


def _store(gateway: Gateway, hook_id: str, key: str | None, event: Event | None, tx: Transaction) -> bool:
    if key and tx.find(Accepted, key):
        return False
    now = time.time()
    if not tx.update(Hook, hook_id, **{"called_at" if event else "tested_at": now}):
        raise NotFound(NO_SUCH_HOOK)
    if key:
        tx.insert(Accepted, key=key, at=now)
    if event:
        tx.execute(_COUNT, hook_id=hook_id)
        gateway.outbox.add(tx, event)
    return True


@topic.consumes(Transcribed)
def transcribed(gateway: Gateway, tx: Transaction, event: Transcribed) -> None:
    gateway.outbox.add(tx, message(Arrival.model_validate_json(event.context), event))


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    # A signature that was dated ahead is good for two windows.
    old = col(Accepted.at) < min(before, time.time() - 2 * proofs.WINDOW_SECONDS - 1)
    batch = select(Accepted.key).where(old).limit(PRUNE_ROWS)
    return tx.execute(sa.delete(Accepted).where(col(Accepted.key).in_(batch))).rowcount
