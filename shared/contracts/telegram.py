from shared.contracts.base import AnyOperation, SettingsPart


class TelegramSettings(SettingsPart):
    pass


TOOL_SETS: dict[str, dict[str, AnyOperation]] = {}
