from abc import ABC, abstractmethod
from typing import ClassVar

from services.notify.context import Notify
from services.notify.tables import Notice
from shared.contracts.hub import Check
from shared.contracts.notify import PostView
from shared.database import Transaction


class Channel(ABC):
    name: ClassVar[str]

    @abstractmethod
    def take(self, notify: Notify, tx: Transaction, notice: Notice) -> None:
        """Once this transaction commits, the channel keeps the notice until it is out."""

    @abstractmethod
    async def test(self, notify: Notify, notice: Notice) -> list[PostView]:
        """Send it now, and say what came of that."""

    def cannot_wait(self, notice: Notice) -> bool:
        """Whether it takes this notice by itself even in a storm."""
        return False

    async def resume(self, notify: Notify) -> None:
        """Carry on with what it had taken before a restart."""
        return

    async def examine(self, notify: Notify) -> list[Check]:
        return []
