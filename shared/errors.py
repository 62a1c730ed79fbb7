"""Failures that a caller is told about. Each message is a sentence: the cause, then the next step."""

from collections.abc import Iterable


class Problem(Exception):
    status = 500

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status or self.status

    @staticmethod
    def with_status(status: int, message: str) -> "Problem":
        """Rebuild the problem that another process raised."""
        kind = next((kind for kind in Problem.__subclasses__() if kind.status == status), Problem)
        return kind(message, status)


class SignInNeeded(Problem):
    status = 401


class NotAllowed(Problem):
    status = 403


class NotFound(Problem):
    status = 404


class Conflict(Problem):
    status = 409


class TooLarge(Problem):
    status = 413


class Invalid(Problem):
    status = 422


class QueueFull(Problem):
    status = 429


class TryLater(Problem):
    status = 503


def nearest(wanted: str, names: Iterable[str], count: int = 3) -> list[str]:
    from difflib import get_close_matches

    spelled = {name.lower(): name for name in names}
    return [spelled[name] for name in get_close_matches(wanted.lower(), spelled, count, cutoff=0)]
