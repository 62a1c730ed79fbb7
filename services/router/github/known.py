"""What the router knows of repositories and issues, and who is what to them."""

import time
from collections.abc import Sequence

from sqlalchemy import bindparam
from sqlmodel import select

from services.router import features
from services.router.directory import find_agent
from services.router.github import wording
from services.router.github.happenings import Happening, text_of
from services.router.github.routing import Relation, Teammate, named_in
from services.router.github.tables import KnownIssue, RepoName
from services.router.naming import name_key
from services.router.swarms import seams
from services.router.tables import Agent
from shared.contracts.github_wire import Repository
from shared.database import Transaction

_NAMES = select(RepoName.name).where(RepoName.repo_id == bindparam("repo_id"))
_TEAM = select(Agent.id, Agent.name_key, Agent.repo, Agent.watches).order_by(Agent.name_key)
BY_GITHUB_ID = select(KnownIssue).where(KnownIssue.github_id == bindparam("github_id"))


def has_access(tx: Transaction) -> bool:
    """Whether `sources` has a token or an App, so that agents can write."""
    return features.is_on(tx, "github")


def repositories_of(agent: Agent) -> list[str]:
    return [*filter(None, [agent.repo]), *agent.watches]


def brief_paragraph(tx: Transaction, agent: Agent) -> str:
    repositories = repositories_of(agent)
    return wording.protocol(agent.name, repositories) if repositories and has_access(tx) else ""


def note_repository(tx: Transaction, repository: Repository, asked_as: str | None) -> str:
    """Returns its id."""
    repo_id = str(repository.id or repository.full_name.lower())
    for name in {repository.full_name.lower(), (asked_as or repository.full_name).lower()}:
        if not (row := tx.find(RepoName, name)) or row.repo_id != repo_id:
            tx.put(RepoName, name, repo_id=repo_id)
    return repo_id


def names_of(tx: Transaction, repo_id: str) -> Sequence[str]:
    return tx.execute(_NAMES, repo_id=repo_id).scalars().all()


def id_of(tx: Transaction, name: str) -> str:
    """Its name stands in until an event has told us."""
    return row.repo_id if (row := tx.find(RepoName, name.lower())) else name.lower()


def other_names(tx: Transaction, name: str) -> Sequence[str]:
    """With this one."""
    return names_of(tx, id_of(tx, name)) or [name.lower()]


def find_issue(tx: Transaction, repo: str, number: int) -> KnownIssue | None:
    return tx.find(KnownIssue, f"{id_of(tx, repo)}#{number}")


def team_for(tx: Transaction, issue: KnownIssue) -> list[Teammate]:
    names, members = set(names_of(tx, issue.repo_id)), seams.member_ids(tx)
    coordinators = {seams.coordinator_of(tx, name, issue.number) for name in names} if members else set()
    team = []
    for agent_id, key, repo, watches in tx.execute(_TEAM):
        relation: Relation = "watcher" if names.intersection(map(str.lower, watches)) else "none"
        if (repo or "").lower() in names:
            relation = "member" if agent_id in members else "owner"
        called = frozenset(name for name, whose in ({key: agent_id} | issue.named).items() if whose == agent_id)
        team.append(Teammate(agent_id, called, relation, agent_id in coordinators))
    return team


def update_issue(tx: Transaction, key: str, repo: str, happening: Happening) -> KnownIssue:
    """Events come in any order, and their times are whole seconds.

    So a later copy of the issue replaces ours, and within one second only the event's own change is applied.
    """
    seen, before, kind = happening.issue, tx.find(KnownIssue, key), happening.kind
    is_open, labels, updated_at = seen.state == "open", [each.name for each in seen.labels], seen.updated_at.timestamp()
    text = {"title": seen.title, "body": text_of(seen)} if before and before.admitted == "trusted" else {}
    if before and updated_at <= before.updated_at:
        text = text if updated_at == before.updated_at and happening.action == "edited" else {}
        is_open, labels, updated_at = before.open, before.labels, before.updated_at
    if happening.at >= updated_at and kind in ("closed", "reopened"):
        is_open = kind == "reopened"
    if happening.at >= updated_at and kind in ("labeled", "unlabeled"):
        labels = [each for each in labels if name_key(each) != name_key(happening.label)]
        labels += [happening.label] * (kind == "labeled")
    earlier = before.named if before else {}
    named = {
        name: whose
        for name in named_in(labels, "for", "from")
        if (whose := earlier.get(name) or ((agent := find_agent(tx, name)) and agent.id))
    }
    changing = {"repo": repo, "open": is_open, "labels": labels, "named": named, "updated_at": updated_at, **text}
    if before:
        tx.update(KnownIssue, key, **changing, url=seen.html_url, heard_at=time.time())
    else:
        tx.insert(
            KnownIssue, **changing, url=seen.html_url, heard_at=time.time(), key=key, repo_id=key.partition("#")[0],
            github_id=seen.id, number=seen.number, is_pull=happening.is_pull, created_at=seen.created_at.timestamp(),
            opener=seen.user.login if seen.user else "ghost",
        )  # fmt: skip
    return tx.get(KnownIssue, key)
