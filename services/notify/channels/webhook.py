"""A signed JSON POST for each alert. Its address may hold a secret, so no error or log line repeats it."""

import asyncio
import json
import time
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from services.notify import notices
from services.notify.channels.queued import Queued, Refused
from services.notify.context import Notify
from services.notify.tables import Notice
from shared import secrets, signing
from shared.contracts.hub import Check
from shared.errors import TryLater

if TYPE_CHECKING:
    import httpx

SECRET = "push.webhook"
SECRET_BYTES = 65536
ANSWER_SECONDS = 15
ANSWER_BYTES = 65536
# These object to one body. Any other status can be mended at the receiver.
_NOT_THIS_ONE = (400, 413, 422)


def body_of(notice: Notice) -> bytes:
    settles = notice.kind in notices.SETTLES
    kind = notice.kind if settles or notice.kind in ("ask", "merged", "reminder") else "note"
    fields = {
        "event": "turn.ended" if settles else kind,
        "kind": kind,
        "thread": notice.agent_id or "",
        "state": notice.turn_state,
        "reason": notice.reason,
        "title": notice.name,
        "text": notices.first_line(notice.text) if settles else notice.text,
    }
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()


def _secret(notify: Notify) -> str | None:
    """None only if none was ever given: an unsigned notice never goes in place of a signed one."""
    path = notify.settings.push_webhook_secret
    where = "The file at `push.webhook.secret`" if path else f"The secret {SECRET}"
    try:
        secret = _read(Path(path).expanduser()) if path else secrets.read(notify.config, SECRET)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a short UTF-8 text"
        raise TryLater(f"{where} cannot be read ({cause}), so nothing is posted.") from None
    if secret is None:
        return None
    if not (secret := secret.removeprefix("\ufeff").strip()):
        raise TryLater(f"{where} holds no key, so nothing is posted.")
    return secret


def _read(path: Path) -> str:
    if path.stat().st_size > SECRET_BYTES or not path.is_file():
        raise ValueError
    return path.read_text("utf-8")


def _new_client() -> "httpx.AsyncClient":
    import httpx

    return httpx.AsyncClient(timeout=None, headers={"User-Agent": "Backline"})


class Webhook(Queued):
    name = "webhook"
    skips_what_is_over = False
    how_to_set_up = "Run `backline config set push.webhook.url ADDRESS`."

    def __init__(self) -> None:
        self._clients: WeakKeyDictionary[Notify, httpx.AsyncClient] = WeakKeyDictionary()

    def targets(self, notify: Notify) -> list[str]:
        return [""] if notify.settings.push_webhook_url else []

    async def send(self, notify: Notify, target: str, notice: Notice) -> None:
        url, body, headers = notify.settings.push_webhook_url, body_of(notice), {"Content-Type": "application/json"}
        if secret := await asyncio.to_thread(_secret, notify):
            now = str(int(time.time()))
            headers |= {signing.TIMESTAMP: now, signing.SIGNATURE: signing.signature(secret, now, body)}
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                status = await self._post(notify, url, body, headers)
        except Exception as error:  # Odd addresses and proxy variables raise more than httpx's own errors.
            raise TryLater(f"The webhook cannot be reached ({type(error).__name__}).") from None
        if status >= 300:
            raise (Refused if status in _NOT_THIS_ONE else TryLater)(f"The webhook answered {status}.")

    async def _post(self, notify: Notify, url: str, body: bytes, headers: dict[str, str]) -> int:
        if notify not in self._clients:
            self._clients[notify] = await asyncio.to_thread(_new_client)
            notify.cleanup.push_async_callback(self._clients[notify].aclose)
        async with self._clients[notify].stream("POST", url, content=body, headers=headers) as response:
            async for _ in response.aiter_raw():  # Read to its end, so that the connection can be used again.
                if response.num_bytes_downloaded > ANSWER_BYTES:
                    break
            return response.status_code

    async def examine(self, notify: Notify) -> list[Check]:
        if not self.targets(notify):
            return []
        name = f"alerts by {self.name}"
        try:
            secret = await asyncio.to_thread(_secret, notify)
        except TryLater as problem:
            fix = f"Run `backline secrets set {SECRET}` and `backline config reset push.webhook.secret`."
            return [Check(name=name, ok=False, detail=str(problem), fix=fix)]
        return await super().examine(notify) or [Check(name=name, ok=True, detail="signed" if secret else "unsigned")]
