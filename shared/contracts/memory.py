from shared.contracts.base import AnyOperation, SettingsPart


class MemorySettings(SettingsPart):
    pass


TOOL_SETS: dict[str, dict[str, AnyOperation]] = {}
