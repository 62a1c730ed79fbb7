"""The Gmail tools."""

import asyncio
import base64
from hashlib import sha256
from html import unescape

from sqlmodel import select

from services.sources.context import Sources
from services.sources.google import actions, composing, grants, letters
from services.sources.google.accounts import Account, Google, google_of
from services.sources.google.calls import Json, Method, Refused
from services.sources.google.mailbox import metadata
from services.sources.google.tables import Action, Letter, Signature
from services.sources.subscriptions.base import one_line
from shared.contracts import google as contract
from shared.contracts.base import Call, moment
from shared.contracts.google import Compose
from shared.contracts.telegram import READ_CHUNK, ReadChunk
from shared.errors import Conflict, Invalid, NotAllowed, NotFound, TooLarge
from shared.redaction import SHORTEST, holds_a_secret
from shared.team import Member
from shared.topic import Topic

topic = Topic[Sources]()

ATTACHED_BYTES = 18 * 1024 * 1024  # After base64, that is still inside Gmail's limit for an upload.
PAGE_CHARACTERS = 50_000


async def _get(google: Google, account: Account, what: str, item_id: str, **how: object) -> Json:
    try:
        return await (await google.api()).read(account, f"{what}s.get", polling=False, id=item_id, **how)
    except Refused as refusal:
        if refusal.code in (400, 404):
            raise NotFound(f"There is no {what} with id {item_id} in {account.address}; check the id.") from None
        raise


def _raw(mail: Json) -> bytes:
    return base64.urlsafe_b64decode(mail["raw"] + "==")


@topic.handles(contract.GMAIL_SEARCH)
async def search(sources: Sources, request: contract.SearchMail, call: Call) -> contract.FoundMail:
    await grants.require(sources, call, "gmail")
    google = google_of(sources)
    account = google.account(request.account, "read")
    found = await (await google.api()).read(
        account, "messages.list", q=request.query or None, maxResults=request.limit, pageToken=request.after
    )
    ids, mails = [each["id"] for each in found.get("messages", ())], []
    for at in range(0, len(ids), 5):  # Gmail also limits how many requests run at once.
        mails += await asyncio.gather(*(metadata(google, account, each) for each in ids[at : at + 5]))
    items = [
        contract.MailSummary(
            id=mail["id"],
            thread=mail["threadId"],
            sender=one_line(letters.decoded(letters.header_of(mail, "From"))),
            subject=composing.subject_of(mail),
            date=moment(int(mail["internalDate"]) // 1000).isoformat(),
            snippet=one_line(unescape(mail.get("snippet", ""))),
        )
        for mail in filter(None, mails)
    ]
    return contract.FoundMail(account=account.address, items=items, next=found.get("nextPageToken"))


@topic.handles(contract.GMAIL_READ)
async def read(sources: Sources, request: contract.ReadMail, call: Call) -> contract.Mail:
    google = google_of(sources)
    account = google.account(await grants.mailbox_to_read(sources, call, request), "read")
    mail = await _get(google, account, "message", request.id, format="raw")

    def shown() -> contract.Mail:
        message, end = letters.parse(_raw(mail)), request.offset + PAGE_CHARACTERS
        body = letters.body_of(message)
        return contract.Mail(
            account=account.address,
            id=mail["id"],
            thread=mail["threadId"],
            headers=letters.headers_of(message),
            attachments=[*letters.attachments_of(message)],
            body=body[request.offset : end],
            next_offset=end if end < len(body) else None,
        )

    try:
        return await asyncio.to_thread(shown)
    except RecursionError:
        raise Conflict("This mail's parts are nested too deeply to read; open it in Gmail.") from None


async def _attachments(sources: Sources, call: Call, paths: list[str]) -> dict[str, bytes]:
    if not paths:
        return {}
    if not (member := await sources.database.run(lambda tx: tx.find(Member, call.agent_id or ""))):
        raise Invalid("Attachments come from an agent's host; use a token from `backline token --agent NAME`.")
    files, room = {}, ATTACHED_BYTES
    for path in dict.fromkeys(paths):
        data, versions = bytearray(), set()
        while True:
            piece = ReadChunk(agent_id=member.id, dir=member.dir, path=path, offset=len(data))
            chunk = await sources.bus.call(READ_CHUNK, piece, member.host_id)
            if chunk.size > room:
                raise TooLarge("A mail's attachments hold 18 MB together; leave some out, or send a link.")
            versions.add((chunk.size, chunk.modified))
            if len(versions) > 1 or not chunk.data:
                raise Conflict(f"{path} changed while it was read; attach a copy of it.")
            data += chunk.data
            if len(data) >= chunk.size:
                break
        files[path], room = bytes(data), room - len(data)
    return files


def _refuse_secrets(google: Google, accounts: list[Account], contents: dict[str, bytes]) -> None:
    """The host has looked for the secrets that it knows. This service knows others."""
    own = [each.encode() for account in accounts for each in (account.refresh_token, account.client.client_secret)]
    for name, data in contents.items():
        if holds_a_secret(google.sources.config, data) or any(len(each) >= SHORTEST and each in data for each in own):
            raise NotAllowed(f"{name} holds one of Backline's secrets, so nothing was done; remove that first.")


async def _write(google: Google, account: Account, request: Compose, call: Call) -> tuple[bytes, Json | None, str]:
    """The mail, the one that it answers, and a digest of its attachments."""
    how, original = {"format": "metadata", "metadataHeaders": letters.SUMMARY}, None
    if request.reply_to:
        original = await _get(google, account, "message", request.reply_to, **how)
        if request.thread not in (None, original["threadId"]):
            raise Invalid("`reply_to` is not in that `thread`; give one of the two.")
    elif request.thread:
        thread = await _get(google, account, "thread", request.thread, **how)
        original = next((each for each in thread["messages"][::-1] if "DRAFT" not in each.get("labelIds", ())), None)
        if not original:
            raise Invalid("That conversation has only drafts; leave `thread` out.")
    files = await _attachments(google.sources, call, request.attachments or [])
    signature = await google.sources.database.run(lambda tx: tx.find(Signature, account.address))
    accounts = [*google.kept.accounts.values()]

    def write() -> tuple[bytes, Json | None, str]:
        _refuse_secrets(google, accounts, files | {"The mail": f"{request.subject}\n{request.body}".encode()})
        raw = composing.compose(request, account.address, signature.text if signature else "", original, files)
        return raw, original, " ".join(sha256(data).hexdigest() for data in files.values())

    return await asyncio.to_thread(write)


def _in_thread(mail: Json | None) -> Json:
    return {"threadId": mail["threadId"]} if mail else {}


@topic.handles(contract.GMAIL_DRAFT)
async def draft(sources: Sources, request: Compose, call: Call) -> contract.Saved:
    await grants.require(sources, call, "gmail")
    google = google_of(sources)
    account, api = google.account(request.account, "send"), await google.api()
    raw, original, _ = await _write(google, account, request, call)
    method = Method("drafts.create", {"body": {"message": _in_thread(original)}}, raw)
    if request.draft:
        await _get(google, account, "draft", request.draft, format="minimal")
        method = Method("drafts.update", {"id": request.draft, **method.arguments}, raw)
    saved = (await api.send(account, await api.prepare(account, method)))["id"]
    return contract.Saved(id=saved, detail=f"Draft saved (draft id {saved}, in {account.address}). Nothing was sent.")


@topic.handles(contract.GMAIL_SEND)
async def send(sources: Sources, request: Compose, call: Call) -> contract.ActionView:
    await grants.require(sources, call, "gmail")
    google, agent_id = google_of(sources), actions.asker(call)
    account, original = google.account(request.account, "send"), None
    if request.draft:
        if given := request.model_dump(exclude_defaults=True, exclude={"draft", "account"}):
            raise Invalid(f"A draft is sent as it is; leave `{next(iter(given))}` out, or change it with gmail_draft.")
        mail = (await _get(google, account, "draft", request.draft, format="raw"))["message"]
        raw, content = await asyncio.to_thread(_raw, mail), mail["id"]
        arguments = {"message": _in_thread(mail), "draft": request.draft, "version": mail["id"]}
    else:
        raw, original, content = await _write(google, account, request, call)
        arguments = {"message": _in_thread(original)}
    raw, arguments["message_id"] = await asyncio.to_thread(composing.with_message_id, raw, account.address)
    title, shown = await asyncio.to_thread(composing.review, raw, account.address, original)
    text = f"Send this {'draft' if request.draft else 'email'}?\n\n{shown}"
    proposal = actions.Proposal("mail", title, text, arguments, raw, f"{content} {arguments['message']}")
    return await actions.propose(sources, agent_id, account, proposal)


async def _sending(google: Google, account: Account, action: Action) -> Method:
    arguments = action.arguments
    raw = await google.sources.database.run(
        lambda tx: tx.execute(select(Letter.raw).filter_by(id=action.id)).scalar_one()
    )
    if draft_id := arguments.get("draft"):
        try:
            now = await _get(google, account, "draft", draft_id, format="minimal")
        except NotFound:
            raise Conflict("The draft has been sent or deleted since it was shown.") from None
        if now["message"]["id"] == arguments["version"]:  # Otherwise it stays, with its changes.
            return Method("drafts.send", {"body": {"id": draft_id, "message": arguments["message"]}}, raw)
    return Method("messages.send", {"body": arguments["message"]}, raw)


async def _find_sent(google: Google, account: Account, action: Action) -> Json | None:
    query = f"in:sent rfc822msgid:{action.arguments['message_id'].strip('<>')}"
    found = await (await google.api()).read(account, "messages.list", q=query, includeSpamTrash=True)
    return next(iter(found.get("messages", ())), None)


actions.KINDS["mail"] = actions.Kind("gmail", "send", "sent", _sending, _find_sent)
