"""Which agent did something with plain `gh`. The account does not tell, but its tool calls are in the timeline.

A wrong guess would keep a person's words from that agent, so a call must name the text itself, or else the issue.
"""

import re

from sqlalchemy import bindparam
from sqlmodel import col, func, select

from services.router import events
from services.router.events import EventKey
from services.router.github import known
from services.router.github.happenings import Happening, text_of
from services.router.github.tables import KnownIssue
from services.router.tables import Agent, Entry
from shared.database import Transaction

CALL_SECONDS = 600  # A call is recorded before its permission is asked for, and GitHub's clock is not ours.
ENTRIES_SEARCHED = 5000
DISTINCTIVE, COMPARED = 40, 1000  # Characters. The timeline keeps only the start of a long call.

_VERBS = {
    "opened": "create", "comment": "comment|close|reopen", "review": "review", "inline_comment": "review",
    "closed": "close|merge", "reopened": "reopen", "labeled": "create|edit", "unlabeled": "edit",
    "ready_for_review": "ready",
}  # fmt: skip
_TOOLS = select(Entry).where(Entry.kind == "tool").order_by(col(Entry.id).desc())
_CALLS = _TOOLS.where(
    col(Entry.id) > select(func.max(Entry.id) - ENTRIES_SEARCHED).scalar_subquery(),
    Entry.at > bindparam("since"),
    col(Entry.text).contains("gh "),
)
_BEFORE = _TOOLS.where(Entry.agent_id == bindparam("agent_id"), Entry.id < bindparam("call")).limit(5)
_FROM_A_FILE = re.compile(r" (--body-file|-F)\b")


def author(tx: Transaction, event_id: int, issue: KnownIssue, happening: Happening) -> str | None:
    """An agent's id. A call accounts for one event of each kind, so a person's repeat of it is not the agent's."""
    for call in tx.all(_CALLS, since=happening.at - CALL_SECONDS):
        if not (agent := tx.find(Agent, call.agent_id)):
            continue
        drafts = tx.all(_BEFORE, agent_id=agent.id, call=call.id) if _FROM_A_FILE.search(call.text) else ()
        text = "\n".join([call.text, *(each.text for each in drafts)])
        if caused(happening, text, [*known.names_of(tx, issue.repo_id)], agent.repo):
            key = f"github call {call.id} {issue.key} {happening.name}"
            if not events.find(tx, key):
                tx.put(EventKey, key, event_id=event_id)
                return agent.id
    return None


def caused(happening: Happening, call: str, repo_names: list[str], own_repo: str | None) -> bool:
    verbs = rf"\bgh (?:issue|pr) (?:{_VERBS[happening.kind or '']})\b"
    title = happening.issue.title if happening.is_the_opening else ""
    if said := text_of(happening.writing) if happening.writing else title:
        return bool(re.search(rf"{verbs}|\bgh api\b.*\bbody=", call)) and _quotes(call, said)
    for words in re.findall(rf"{verbs}([^\n;&|]*)", call.lower()):
        named = re.search(r"(?:--repo[ =]|-r |https?://[^/]+/)[\"']?([\w.-]+/[\w.-]+)", words)
        number = re.match(r"(?: +--?[a-z-]+(?:[ =]\S+/\S+)?)*? +[\"']?(?:#|\S+/(?:issues|pull)/)?(\d+)\b", words)
        if (
            (named[1] if named else (own_repo or "").lower()) in repo_names
            and (number and number[1]) == str(happening.issue.number)
            and happening.label.lower() in words
            and "--auto" not in words  # GitHub merges it later, which is news.
        ):
            return True
    return False


def _quotes(call: str, said: str) -> bool:
    """A short text must be a whole argument or line. A long one may have been escaped for a shell."""
    if len(bare := _bare(said)) >= DISTINCTIVE:
        return bare[:COMPARED] in _bare(call)
    return bool(re.search(rf"(?:[\"'\n=]|--body |-b ){re.escape(said)}(?:[\"'\n]|$| -)", re.sub(r"\\(?!n)", "", call)))


def _bare(text: str) -> str:
    return re.sub(r"\\n|[\s\\\"']", "", text)
