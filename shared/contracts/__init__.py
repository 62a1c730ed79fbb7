"""Every operation and event, declared once. Subjects, routes, OpenAPI and MCP tools derive from these."""

from importlib import import_module
from pkgutil import iter_modules

from shared.contracts.base import AnyOperation, Operation

OPERATIONS: list[AnyOperation] = [
    value
    for module in iter_modules(__path__)
    for value in vars(import_module(f"{__name__}.{module.name}")).values()
    if isinstance(value, Operation)
]
