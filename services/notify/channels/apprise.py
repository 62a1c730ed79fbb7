"""ntfy, Slack, Discord and the rest, through the optional Apprise library."""

import asyncio
import hashlib
import logging
import re
from typing import TYPE_CHECKING

from services.notify.channels.queued import Off, Queued
from services.notify.context import Notify
from services.notify.tables import Notice
from shared import secrets
from shared.contracts.hub import Check
from shared.errors import TryLater

if TYPE_CHECKING:
    import apprise

SECRET = "APPRISE_URLS"
_SCHEME = r"[a-zA-Z][a-zA-Z0-9+.-]{0,30}://"

# Chat services act on `@everyone`, `<!channel>` and `<address|label>`, and hide a link's address or fetch an image.
_ACTS = re.compile(r"(?<![^\W_])@(?=[\w&])|<(?=[!@#]|\w+:)|\](?=\()")


def inert(text: str) -> str:
    """It looks the same, but a zero-width space has broken each of those."""
    return _ACTS.sub("\\g<0>\u200b", text)


def urls_in(text: str) -> dict[str, str]:
    """By a name that gives nothing away. A URL can itself hold commas and spaces."""
    lines = (line.strip() for line in text.removeprefix("\ufeff").splitlines())
    joined = " ".join(" ".join(line for line in lines if not line.startswith("#")).split())
    urls = (url.strip("\"', ") for url in re.split(rf"[ ,](?=[\"']?{_SCHEME})", joined))
    return {_name(url): url for url in urls if url}


def _name(url: str) -> str:
    scheme = url.partition(":")[0].lower() if re.match(_SCHEME, url) else "unknown"
    return f"{scheme}-{hashlib.sha256(url.encode()).hexdigest()[:6]}"


def _urls(notify: Notify) -> dict[str, str]:
    try:
        return urls_in(secrets.read(notify.config, SECRET) or "")
    except (OSError, ValueError):
        return {"unreadable": ""}  # It fails like any bad URL, and the other channels carry on.


def _service(url: str) -> "apprise.Apprise":
    try:
        import apprise
    except ImportError:
        raise TryLater("Apprise is not installed; install Backline with its `apprise` extra.") from None
    # Its warnings can quote a URL's token.
    logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)
    service = apprise.Apprise()
    if not url or not service.add(url):
        raise TryLater(f"Apprise cannot use this URL; correct it with `backline secrets set {SECRET}`.")
    return service


def _send(url: str, notice: Notice) -> None:
    if not _service(url).notify(body=inert(notice.text or notice.title), title=notice.title, body_format="text"):
        raise TryLater("The service did not accept the alert, or cannot be reached.")


class Apprise(Queued):
    name = "apprise"
    how_to_set_up = f"Run `backline secrets set {SECRET}`."

    def targets(self, notify: Notify) -> list[str]:
        return [*_urls(notify)]

    async def send(self, notify: Notify, target: str, notice: Notice) -> None:
        if (url := _urls(notify).get(target)) is None:
            raise Off("It has been turned off.")
        await asyncio.to_thread(_send, url, notice)

    async def examine(self, notify: Notify) -> list[Check]:
        found = {check.name: check for check in await super().examine(notify)}
        for target, url in _urls(notify).items():
            name = f"alerts by {self.name} {target}"
            try:
                await asyncio.to_thread(_service, url)
            except TryLater as problem:
                detail, _, fix = str(problem).partition("; ")
                found[name] = Check(name=name, ok=False, detail=detail, fix=fix[:1].upper() + fix[1:])
            found.setdefault(name, Check(name=name, ok=True, detail="set up"))
        return [*found.values()]
