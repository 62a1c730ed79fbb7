import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from services.terminal.places import Places
from services.terminal.tmux.control import Control
from shared import credentials
from shared.config import Config
from shared.errors import TryLater
from shared.service import Service
from shared.topic import Topic

if TYPE_CHECKING:
    from services.terminal.watcher import Watcher


class Terminal(Service):
    name = "terminal"

    def __init__(self, config: Config, topics: Sequence[Topic["Terminal"]]) -> None:
        self.places = Places(config)
        credential = credentials.of_a_host(config)
        self.host_id = credential.user if credential else self.places.host_id()
        super().__init__(config, topics, self.host_id)
        self.watchers: dict[str, Watcher] = {}
        """By launch id."""
        self.panes_changed = asyncio.Event()
        self.notes_added = asyncio.Event()
        self.writing_profile = asyncio.Lock()
        self._controls: dict[str, Control] = {}

    def is_busy(self) -> bool:
        return any(watcher.delivery for watcher in self.watchers.values())

    async def check_health(self) -> None:
        if self.config.joined and not self.bus.nats.is_connected:
            raise TryLater("This host cannot reach its hub, or has been revoked; see `backline logs`.")
        await super().check_health()

    def control(self, socket: str) -> Control:
        if socket not in self._controls:
            config_file = self.places.tmux_config if socket == str(self.places.tmux_socket) else None
            self._controls[socket] = Control(socket, config_file, self.spawn, self.panes_changed.set, self._on_mode)
        return self._controls[socket]

    def _on_mode(self, pane_id: str) -> None:
        for watcher in self.watchers.values():
            if watcher.pane.id == pane_id:
                watcher.wake()
