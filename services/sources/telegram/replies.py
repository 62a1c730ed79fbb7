"""`backline reply`: what an agent sends besides its turn's answer."""

import asyncio
from pathlib import PurePosixPath

from sqlmodel import func, select

from services.sources.context import Sources
from services.sources.telegram import commands, files, posts
from services.sources.telegram.context import Telegram, telegram_of
from services.sources.telegram.tables import HUB, Line, Post, Upload
from shared.contracts.agents import SELF
from shared.contracts.base import Call
from shared.contracts.telegram import MAX_UPLOAD_BYTES, REPLY, Replied, Reply
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotAllowed, QueueFull, TryLater
from shared.redaction import holds_a_secret
from shared.team import Member
from shared.topic import Topic

topic = Topic[Sources]()

MAX_PHOTO_BYTES = 10_000_000
MAX_UNSENT, MAX_UNSENT_BYTES = 200, 4 * MAX_UPLOAD_BYTES
_PHOTOS = (".jpg", ".jpeg", ".png", ".webp")


def _sender(telegram: Telegram, request: Reply, call: Call, tx: Transaction) -> Member | None:
    if not telegram.link(tx):
        raise Conflict("Telegram is not set up, so nothing was sent; the owner can run `backline telegram setup`.")
    own = tx.find(Member, call.agent_id) if call.agent_id else None
    if call.agent_id and not own:
        raise TryLater("The sources service has not heard of you yet; try again.")
    member = commands.named(tx, request.agent) if request.agent not in (None, SELF) and request.agent else own
    if own and member and member.id != own.id:
        raise NotAllowed("An agent replies only as itself; leave `agent` out.")
    if request.files and not member:
        raise Invalid("Files are read on an agent's host; name one with --agent.")
    lane = member.id if member else HUB
    unsent = select(func.count(), func.sum(func.length(Upload.data))).select_from(Post).where(Post.lane == lane)
    count, size = tx.execute(unsent.outerjoin(Upload, Upload.id == Post.file_id)).one()  # type: ignore[arg-type]
    if count >= MAX_UNSENT or (request.files and (size or 0) >= MAX_UNSENT_BYTES):
        raise QueueFull(f"{count} of your messages are still waiting for Telegram; send fewer, or try later.")
    return member


@topic.handles(REPLY)
async def reply(sources: Sources, request: Reply, call: Call) -> Replied:
    if not (request.text.strip() or request.files):
        raise Invalid("The reply is empty; give some text or a file.")
    telegram = telegram_of(sources)
    member = await telegram.run(lambda tx: _sender(telegram, request, call, tx))
    agent_id, room, uploads = member.id if member else None, MAX_UPLOAD_BYTES, []
    for path in request.files:
        assert member
        data = await files.fetch(telegram, member, path, room)
        # Its host has looked for the secrets that it knows, which are not those of this service.
        if await asyncio.to_thread(holds_a_secret, sources.config, data):
            raise NotAllowed(f"{path} holds one of Backline's secrets, so nothing was sent; remove that first.")
        name, room = PurePosixPath(path).name, room - len(data)
        is_photo = name.lower().endswith(_PHOTOS) and len(data) <= MAX_PHOTO_BYTES
        uploads.append(("photo" if is_photo else "document", name, data))

    def store(tx: Transaction) -> Replied:
        if earlier := tx.find(Line, key := f"reply {agent_id} {request.key or call.id}"):
            return Replied(id=earlier.text or "", outcome="already_queued")
        posts.remember(tx, key, agent_id or HUB, text=call.id)
        place = posts.place_of(tx, agent_id)
        if request.text.strip():
            posts.say(telegram, tx, place, request.text, heading=posts.name_of(tx, agent_id), quiet=bool(uploads))
        for number, upload in enumerate(uploads, 1):
            posts.attach(telegram, tx, place, *upload, quiet=number < len(uploads))
        return Replied(id=call.id, outcome="stored")

    return await telegram.run(store)
