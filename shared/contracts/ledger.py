from shared.contracts.base import AnyOperation, SettingsPart


class LedgerSettings(SettingsPart):
    pass


TOOL_SETS: dict[str, dict[str, AnyOperation]] = {}
