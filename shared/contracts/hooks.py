from shared.contracts.base import SettingsPart


class HookSettings(SettingsPart):
    pass
