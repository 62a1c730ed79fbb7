"""Every operation and event, declared once. Subjects, routes, OpenAPI and MCP tools derive from these."""

from shared.contracts import (
    agents,
    alerts,
    asks,
    continuity,
    feed,
    hosts,
    hub,
    messages,
    profiles,
    settings,
    terminal,
    timeline,
    tokens,
)
from shared.contracts.base import AnyOperation, Operation

OPERATIONS: list[AnyOperation] = [
    value
    for module in (
        messages,
        agents,
        continuity,
        asks,
        timeline,
        profiles,
        hosts,
        alerts,
        feed,
        settings,
        tokens,
        hub,
        terminal,
    )
    for value in vars(module).values()
    if isinstance(value, Operation)
]
