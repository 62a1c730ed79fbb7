"""Whose text may wake an agent."""

import time

from services.router.context import Router
from services.router.github import known
from services.router.github.tables import PushAccess
from shared.contracts.github_wire import Writing
from shared.database import Transaction

ANSWER_KEPT_SECONDS = 600
SILENCE_KEPT_SECONDS = 30
# These may have only read access, and a private member of an organisation shows as neither.
_INVITED = ("MEMBER", "COLLABORATOR")


class MustAsk(Exception):
    """Only GitHub's permissions API can tell."""

    def __init__(self, repo_id: str, login: str) -> None:
        self.repo_id, self.login = repo_id, login


def is_trusted(router: Router, tx: Transaction, repo_id: str, writing: Writing) -> bool:
    if not writing.user:
        return False
    login = writing.user.login.lower()
    if writing.author_association == "OWNER" or login in router.settings.github_trusted:
        return True
    answer = tx.find(PushAccess, f"{repo_id} {login}")
    kept = ANSWER_KEPT_SECONDS if answer and answer.push else SILENCE_KEPT_SECONDS
    if known.has_access(tx) and not (answer and answer.asked_at > time.time() - kept):
        raise MustAsk(repo_id, writing.user.login)
    return answer.push if answer and answer.push is not None else writing.author_association in _INVITED


def note_answer(tx: Transaction, question: MustAsk, push: bool | None) -> None:
    """When GitHub did not say, what it said last time stands."""
    said = {} if push is None else {"push": push}
    tx.put(PushAccess, f"{question.repo_id} {question.login.lower()}", asked_at=time.time(), **said)
