"""A runtime is a module in this folder that defines `RUNTIME`. Nothing else lists them."""

import pkgutil
from functools import cache
from importlib import import_module

from services.terminal.runtimes.base import Runtime


@cache
def runtimes() -> dict[str, Runtime]:
    modules = (import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__))
    return {module.RUNTIME.name: module.RUNTIME for module in modules if hasattr(module, "RUNTIME")}
