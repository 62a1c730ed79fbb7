import asyncio
from functools import cached_property

from shared.contracts.base import Call
from shared.contracts.hub import post_events
from shared.service import Service
from shared.waiting import Changes


class Notify(Service):
    name = "notify"

    @cached_property
    def ask_changes(self) -> Changes:
        return Changes()

    @cached_property
    def turn_changes(self) -> Changes:
        return Changes()

    @cached_property
    def lanes(self) -> dict[tuple[str, str], bool]:
        """The channels' targets that are being sent to, and whether each has been given more since it last looked."""
        return {}

    @cached_property
    def summarising(self) -> asyncio.Lock:
        return asyncio.Lock()

    async def answer(self, name: str, body: bytes, call: Call) -> bytes:
        if name == _EVENTS:
            await self.need_settings()  # Under the defaults, an alert would miss the webhook.
        return await super().answer(name, body, call)

    async def until_settings_are_known(self) -> None:
        await self._settings_known.wait()


_EVENTS = post_events(Notify.name).name
