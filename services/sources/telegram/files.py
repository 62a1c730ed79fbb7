"""Files between Telegram and an agent's host. They cross the bus in pieces, so no service is held up."""

import re
from hashlib import sha256
from pathlib import PurePosixPath

from services.sources.speech import voice
from services.sources.telegram.context import Telegram
from services.sources.telegram.said import File, Refused, Said
from shared.contracts.base import Nothing
from shared.contracts.hub import ping
from shared.contracts.telegram import CHUNK_BYTES, READ_CHUNK, SAVE_CHUNK, ReadChunk, SaveChunk
from shared.errors import Conflict, Problem, TooLarge
from shared.team import Member

MAX_DOWNLOAD_BYTES = 20 * 1024 * 1024
TOO_BIG = "Telegram gives a bot no file over 20 MB, so this was not passed on; send a link, or a smaller file."


def safe_name(name: str) -> str:
    """It becomes part of a path in a prompt, and of the commands that an agent makes from that."""
    path = PurePosixPath(re.sub(r"[^\w.-]+", "_", name).strip("._-") or "file")
    return f"{path.stem.encode()[:80].decode(errors='ignore')}{path.suffix[:12]}"


async def receive(telegram: Telegram, member: Member, said: Said, file: File) -> tuple[str, str | None]:
    """What the agent is told of it, and what the person is."""
    if file.size > MAX_DOWNLOAD_BYTES:
        raise TooLarge(TOO_BIG)
    if file.kind != "voice":  # Or each try for a host that is away would download it anew.
        await telegram.call(ping("terminal"), Nothing(), member.host_id)
    try:
        data = await (await telegram.api()).download(file.id)
    except Refused as error:
        said_why = f"Telegram would not hand the file over ({error}), so this was not passed on; send it again."
        raise Conflict(TOO_BIG if error.says("too big") else said_why) from None
    remark = None
    if file.kind == "voice":
        try:
            heard = await voice.transcribe(telegram.sources, data)
        except Problem as problem:
            remark = f"{member.name} gets this as an audio file, not as words. {problem}"
        else:
            if not heard.text:
                raise Conflict("No words were heard in this, so it was not passed on; say it again, or type it.")
            unsure = f"; unsure of: {', '.join(heard.unsure)}" * bool(heard.unsure)
            return f"{heard.text}\n(Transcribed from a voice note{unsure}.)", f"Heard: {heard.text}"
    where = {"agent_id": member.id, "folder": sha256(said.key.encode()).hexdigest()[:12], "name": safe_name(file.name)}
    for offset in range(0, len(data) or 1, CHUNK_BYTES):
        chunk = SaveChunk(**where, offset=offset, data=data[offset : offset + CHUNK_BYTES])
        saved = await telegram.call(SAVE_CHUNK, chunk, member.host_id)
    return f"Attached {file.kind.replace('_', ' ')}: {saved.path}", remark


async def fetch(telegram: Telegram, member: Member, path: str, most: int) -> bytes:
    pieces: list[bytes] = []
    request, version = ReadChunk(agent_id=member.id, dir=member.dir, path=path, offset=0), None
    while True:
        chunk = await telegram.call(READ_CHUNK, request, member.host_id)
        if chunk.size > most:
            raise TooLarge("One reply's files hold 50 MB together, so nothing was sent; send them one at a time.")
        if version not in (None, version := (chunk.size, chunk.modified)) or not chunk.data:
            raise Conflict(f"{path} changed while it was read, so nothing was sent; send a copy of it.")
        pieces.append(chunk.data)
        request.offset += len(chunk.data)
        if request.offset >= chunk.size:
            return b"".join(pieces)
