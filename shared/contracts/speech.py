from shared.contracts.base import SettingsPart


class SpeechSettings(SettingsPart):
    pass
