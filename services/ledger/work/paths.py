"""Whether two claims can mean one file. `*`, `?` and `[…]` stay within a name, and `**` crosses folders."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Protocol

_PIECE = re.compile(r"\[[^\[\]]+\]|\*+|.", re.DOTALL)
Piece = tuple[str, bool]
"""Its text, and whether wildcards count in it."""


class Spot(Protocol):
    path: str
    base: str
    worktree: str | None


def is_glob(spot: Spot) -> bool:
    return spot.path != spot.base


def with_parents(path: str) -> list[str]:
    found = [path]
    while found[-1] not in ("/", ""):
        found.append(found[-1].rpartition("/")[0] or "/")
    return found


def meeting(one: Spot, other: Spot) -> str | None:
    """The narrower of the two, if they overlap."""
    if one.path == other.path:
        return one.path
    if not (is_glob(one) or is_glob(other)) or _holds_the_worktree(one, other) or _holds_the_worktree(other, one):
        return None
    if not _can_meet(_names(one), _names(other), ("**", True), _names_meet):
        return None
    return max(one, other, key=lambda spot: (not is_glob(spot), len(spot.base), len(spot.path), spot.path)).path


def _holds_the_worktree(glob: Spot, other: Spot) -> bool:
    """A worktree may be kept inside another, whose globs then stop at it."""
    return bool(glob.worktree and other.worktree and other.worktree.startswith(f"{glob.base}/"))


def _names(spot: Spot) -> list[Piece]:
    fixed = len(spot.base.rstrip("/").split("/"))
    return [(name, at >= fixed) for at, name in enumerate(spot.path.split("/"))]


@lru_cache(10_000)
def _names_meet(one: Piece, other: Piece) -> bool:
    # Equal text also counts, since brackets may be meant as they are.
    if one[0] == other[0] or not (one[1] or other[1]):
        return one[0] == other[0]
    if not (one[1] and other[1]):
        name, pattern = (other, one) if one[1] else (one, other)
        return fnmatchcase(name[0], pattern[0])
    return _can_meet(_letters(one[0]), _letters(other[0]), ("*", True), _letters_meet)


def _letters(pattern: str) -> list[Piece]:
    return [("*" if each[0] == "*" else each, each[0] in "*?" or len(each) > 1) for each in _PIECE.findall(pattern)]


def _letters_meet(one: Piece, other: Piece) -> bool:
    return (one[1] and other[1]) or _names_meet(one, other)


def _can_meet(one: Sequence[Piece], other: Sequence[Piece], star: Piece, meet: Callable[[Piece, Piece], bool]) -> bool:
    """Whether some sequence fits both patterns."""
    pending, seen = [(0, 0)], {(0, 0)}
    while pending:
        i, j = pending.pop()
        here, there = one[i] if i < len(one) else None, other[j] if j < len(other) else None
        if not here and not there:
            return True
        if star in (here, there):
            steps = [(i + 1, j)] * bool(here) + [(i, j + 1)] * bool(there)
        else:
            steps = [(i + 1, j + 1)] if here and there and meet(here, there) else []
        pending += [step for step in steps if step not in seen]
        seen.update(steps)
    return False
