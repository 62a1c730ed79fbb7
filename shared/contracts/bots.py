from shared.contracts.base import AnyOperation, SettingsPart


class BotSettings(SettingsPart):
    pass


TOOL_SETS: dict[str, dict[str, AnyOperation]] = {}
