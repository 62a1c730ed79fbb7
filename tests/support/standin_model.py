from backline.trial.model import Handler, StandinModel

__all__ = ["Handler", "StandinModel"]
