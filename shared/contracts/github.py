from shared.contracts.base import AnyOperation, SettingsPart


class GitHubSettings(SettingsPart):
    pass


TOOL_SETS: dict[str, dict[str, AnyOperation]] = {}
