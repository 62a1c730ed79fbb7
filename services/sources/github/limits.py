"""GitHub's two kinds of rate limit."""

from collections.abc import Mapping

FIRST_WAIT_SECONDS = 60
LONGEST_WAIT_SECONDS = 3600


def is_limited(status: int, headers: Mapping[str, str], text: str) -> bool:
    """A 403 may also mean that the token lacks a permission."""
    signs = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0" or "rate limit" in text.lower()
    return status == 429 or (status == 403 and signs)


def seconds_to_wait(headers: Mapping[str, str], now: float, refusals: int) -> float:
    """`now` is by GitHub's clock. `refusals` counts those in a row: 0 after a success, which may be the last."""
    if refusals and headers.get("retry-after", "").isdecimal():
        return max(int(headers["retry-after"]), 1)
    if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
        return min(max(int(headers["x-ratelimit-reset"]) - now, 1), LONGEST_WAIT_SECONDS)
    return min(FIRST_WAIT_SECONDS << (refusals - 1), LONGEST_WAIT_SECONDS) if refusals else 0
