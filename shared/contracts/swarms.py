from shared.contracts.base import AnyOperation

TOOL_SETS: dict[str, dict[str, AnyOperation]] = {}
