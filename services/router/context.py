import asyncio
from collections import defaultdict
from collections.abc import Sequence

from services.router.courier import Courier
from services.router.vetting import vetted
from shared.config import Config
from shared.contracts.base import Event
from shared.contracts.settings import Settings
from shared.database import Transaction
from shared.service import Service
from shared.topic import Topic
from shared.waiting import Changes


class Router(Service):
    name = "router"
    owns_settings = True

    def __init__(self, config: Config, topics: Sequence[Topic["Router"]]) -> None:
        super().__init__(config, topics)
        self.courier = Courier(self.bus, self.spawn)
        self.feed_changes = Changes()
        self.timeline_changes = Changes()
        self.restart_changes = Changes()
        self.expiry_changes = Changes()
        self.budget_changes = Changes()
        self.host_known = asyncio.Event()
        self.linking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """Held, per host id, while its skills are linked."""
        self.lifecycle: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        """Held, per agent id, while that agent is started, stopped, changed or forgotten."""

    def use_settings(self, settings: Settings) -> None:
        super().use_settings(settings)
        self.budget_changes.announce()

    def vetted(self, tx: Transaction, host_id: str, event: Event) -> Event | None:
        return vetted(tx, host_id, event)

    def is_busy(self) -> bool:
        return any(lock.locked() for lock in self.lifecycle.values())
