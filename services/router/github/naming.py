"""Which repository, or which issue, a person or an agent means."""

import re
from collections.abc import Sequence

from sqlmodel import col, select

from services.router.github import known
from services.router.github.tables import KnownIssue, Work
from services.router.naming import checked_repository
from services.router.tables import Agent
from shared.database import Transaction
from shared.errors import Invalid, NotFound

_REFERENCE = re.compile(
    r"(?:https?://[^/]+/(?P<linked>[^/]+/[^/]+)/(?:issues|pull)/|(?P<repo>[^#\s]+)\s*#|#?)"
    r"(?P<number>[0-9]{1,12})(?:[/#?]\S*)?"
)


def tracked(tx: Transaction) -> list[str]:
    names = {name.lower(): name for agent in tx.all(select(Agent)) for name in known.repositories_of(agent)}
    return sorted(names.values(), key=str.lower)


def tracked_repository(tx: Transaction, typed: str) -> str:
    repo = checked_repository(typed)
    if set(known.other_names(tx, repo)).isdisjoint(map(str.lower, tracked(tx))):
        raise NotFound(f"No agent owns or watches {repo}; run `backline agent watch NAME {repo}` first.")
    return repo


def default_repository(tx: Transaction, agents: Sequence[Agent], example: str) -> str:
    """The first of these agents' own, or else the only one that there is."""
    if repo := next((agent.repo for agent in agents if agent.repo), None):
        return repo
    if len(names := tracked(tx)) != 1:
        raise Invalid(f"Say which repository, as in {example}. Tracked: {', '.join(names[:10]) or 'none'}.")
    return names[0]


def _handed_to(tx: Transaction, agent: Agent | None) -> Sequence[KnownIssue]:
    mine = select(Work.issue_key).where(Work.agent_id == (agent.id if agent else ""), Work.state == "handed")
    return tx.all(select(KnownIssue).where(col(KnownIssue.key).in_(mine)))


def issue_meant(tx: Transaction, typed: str | None, caller: Agent | None) -> tuple[str, int]:
    if typed is None:
        if len(current := _handed_to(tx, caller)) != 1:
            raise Invalid("Say which issue, as in acme/app#42; `backline issue list` shows the queues.")
        return current[0].repo, current[0].number
    if not (found := _REFERENCE.fullmatch(typed)):
        raise Invalid(f"{typed[:60]!r} is not an issue; write 42, acme/app#42, or its URL.")
    number = int(found["number"])
    if repo := found["linked"] or found["repo"]:
        return tracked_repository(tx, repo), number
    current = [issue for issue in _handed_to(tx, caller) if issue.number == number]
    if len(current) > 1:
        raise Invalid(f"You have two issues numbered {number}; say which, as in {current[0].repo}#{number}.")
    return current[0].repo if current else default_repository(
        tx, [caller] if caller else [], f"acme/app#{number}"
    ), number
