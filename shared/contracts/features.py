from typing import Literal

from shared.contracts.base import Event

Feature = Literal["github", "telegram"]


class Configured(Event):
    """Sent at the start and at each change. Agents are shown a feature's tools only while it is on."""

    consumer = "router"
    feature: Feature
    on: bool
