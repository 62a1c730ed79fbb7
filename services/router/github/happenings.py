"""What one of GitHub's payloads means."""

import re
from dataclasses import dataclass

from services.router.github.routing import Kind
from services.router.naming import name_key
from shared.contracts.github_wire import Arrival, Comment, Issue, Review, Writing

SAME_MOMENT_SECONDS = 2  # A webhook and the list of an issue's events may differ by a second.

_CHANGES: dict[str, Kind] = {
    **{action: action for action in ("opened", "labeled", "unlabeled", "closed", "reopened")},
    "ready_for_review": "ready_for_review",
    "deleted": "closed",
    "transferred": "closed",
}
_WRITINGS: dict[tuple[str, str], Kind] = {
    ("issue_comment", "created"): "comment",
    ("pull_request_review", "submitted"): "review",
    ("pull_request_review_comment", "created"): "inline_comment",
}
_SIGNATURE = re.compile(r"\s*\[from: ?([^\]\s]{1,100})\]\s*", re.IGNORECASE)
_MARK = re.compile(r"<!-- backline:\w+ -->\s*$")


@dataclass(frozen=True)
class Happening:
    kind: Kind | None
    """None for what is not routed, such as an edit."""
    action: str
    issue: Issue
    is_pull: bool
    actor: str
    at: float
    label: str = ""
    writing: Comment | Review | None = None

    @property
    def name(self) -> str:
        """Such as `closed`, or `labeled for:app`."""
        return f"{self.kind} {name_key(self.label)}".strip()

    @property
    def opposite(self) -> str | None:
        """The name of what undoes it."""
        undoing = {"labeled": "unlabeled", "unlabeled": "labeled", "closed": "reopened", "reopened": "closed"}
        return f"{undoing[self.kind]} {name_key(self.label)}".strip() if self.kind in undoing else None

    @property
    def is_the_opening(self) -> bool:
        """Or a label that came with it."""
        at_once = self.at - self.issue.created_at.timestamp() <= SAME_MOMENT_SECONDS
        return self.kind == "opened" or (self.kind == "labeled" and at_once)

    @property
    def says_nothing(self) -> bool:
        """GitHub wraps each lone inline comment in a review."""
        return isinstance(self.writing, Review) and self.writing.state == "commented" and not text_of(self.writing)


def happening_of(arrival: Arrival) -> Happening | None:
    """None if it is not about one issue or pull request."""
    payload, action = arrival.payload, arrival.payload.action or ""
    if not (issue := payload.issue or payload.pull_request) or not payload.repository:
        return None
    writing = payload.review if arrival.event == "pull_request_review" else payload.comment
    kind, actor, at = _WRITINGS.get((arrival.event, action)) if writing else None, payload.sender, issue.updated_at
    if arrival.event in ("issues", "pull_request"):
        kind = _CHANGES.get(action)
    if kind and writing:
        actor, at = writing.user, writing.created_at if isinstance(writing, Comment) else writing.submitted_at or at
    elif kind == "opened":
        actor, at = issue.user, issue.created_at
    elif action == "closed":
        at = issue.closed_at or at
    return Happening(
        kind,
        action,
        issue,
        is_pull=bool(payload.pull_request or issue.pull_request),
        actor=actor.login if actor else "ghost",
        at=(arrival.at or at).timestamp(),
        label=payload.label.name if payload.label else "",
        writing=writing if kind else None,
    )


def signed(text: str, name: str | None, change_id: str) -> str:
    """All agents may share one account, so a text says who wrote it."""
    return "\n\n".join(filter(None, [name and f"[from:{name}]", text, f"<!-- backline:{change_id} -->"]))


def signer(writing: Writing) -> str | None:
    found = _SIGNATURE.match(writing.body or "")
    return found[1] if found else None


def text_of(writing: Writing) -> str:
    """Without what `signed` adds."""
    text = _MARK.sub("", writing.body or "")
    return (text[found.end() :] if (found := _SIGNATURE.match(text)) else text).strip()
