from shared.contracts.base import AnyOperation, SettingsPart


class RoutineSettings(SettingsPart):
    pass


TOOL_SETS: dict[str, dict[str, AnyOperation]] = {}
