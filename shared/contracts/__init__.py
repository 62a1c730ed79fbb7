"""Every operation and event, declared once. Subjects, routes, OpenAPI and MCP tools derive from these."""

from shared.contracts import agents, alerts, feed, hosts, hub, messages, settings, terminal, tokens
from shared.contracts.base import AnyOperation, Operation

OPERATIONS: list[AnyOperation] = [
    value
    for module in (messages, agents, hosts, alerts, feed, settings, tokens, hub, terminal)
    for value in vars(module).values()
    if isinstance(value, Operation)
]
