"""The parts of GitHub's own JSON that Backline reads, and what services ask of `sources`, which alone calls it.

A webhook and a poll both become a `Payload`, so the router cannot tell them apart.
"""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, Field

from shared.contracts.base import Event, Model, Operation, Page, Request

Words = Annotated[str, AfterValidator(lambda text: text.replace("\x00", ""))]  # PostgreSQL cannot store a NUL.
Number = Annotated[int, Field(ge=0, lt=2**63)]
Time = Annotated[AwareDatetime, Field(default_factory=lambda: datetime.now(UTC))]
Way = Literal["webhook", "poll", "command"]


class User(Model):
    login: Words


class Label(Model):
    name: Words


class Repository(Model):
    id: Number | None = None
    full_name: Words


class Writing(Model):
    """An issue, a comment or a review."""

    id: Number = 0
    user: User | None = None
    author_association: str | None = None
    body: Words | None = None
    html_url: Words = ""


class PullRequestMark(Model):
    merged_at: AwareDatetime | None = None


class LinkCounts(Model):
    total: int = 0
    total_blocked_by: int = 0


class Issue(Writing):
    """Or a pull request."""

    number: Number
    title: Words = ""
    state: Words = "open"
    labels: list[Label] = Field(default_factory=list)
    created_at: Time
    updated_at: Time
    closed_at: AwareDatetime | None = None
    pull_request: PullRequestMark | None = None
    merged_at: AwareDatetime | None = None
    sub_issues_summary: LinkCounts | None = None
    issue_dependencies_summary: LinkCounts | None = None


class Comment(Writing):
    created_at: Time
    issue_url: str = ""
    pull_request_url: str = ""
    pull_request_review_id: int | None = None
    path: Words | None = None
    line: int | None = None


class Review(Writing):
    state: Annotated[Words, AfterValidator(str.lower)]  # Upper case in REST, and lower case in webhooks.
    submitted_at: AwareDatetime | None = None


class Heading(Model):
    """All that is read of an event that Backline does not route."""

    action: Words | None = None
    repository: Repository | None = None
    sender: User | None = None


class Payload(Heading):
    issue: Issue | None = None
    pull_request: Issue | None = None
    comment: Comment | None = None
    review: Review | None = None
    label: Label | None = None
    parent_issue: Issue | None = None
    sub_issue: Issue | None = None
    blocked_issue: Issue | None = None
    blocking_issue: Issue | None = None


class IssueEvent(Model):
    id: int
    event: str
    actor: User | None = None
    created_at: AwareDatetime
    issue: Issue | None = None
    label: Label | None = None


READ_EVENTS = (
    "issues", "issue_comment", "pull_request", "pull_request_review", "pull_request_review_comment",
    "sub_issues", "issue_dependencies",
)  # fmt: skip


class Arrival(Model):
    way: Way
    id: str
    """The same whenever this event comes this way again."""
    event: str
    """As in `X-GitHub-Event`."""
    payload: Payload
    at: AwareDatetime | None = None
    """When it happened, if the payload's issue was read later than that."""


class Dependency(Model):
    kind: Literal["sub_issue", "blocked_by"]
    id: int
    open: bool
    updated_at: AwareDatetime


class Dependencies(Model):
    """Everything that one issue waits for."""

    issue_id: int
    on: list[Dependency]


class GitHubSpoke(Event):
    consumer = "router"
    arrivals: list[Arrival]
    dependencies: list[Dependencies] = Field(default_factory=list)
    asked_as: str | None = None
    """The name that was polled, which a repository may have had before it was renamed."""


class InRepository(Request):
    repo: Annotated[str, Field(description="owner/name")]


class OneIssue(InRepository):
    number: int


class OneUser(InRepository):
    login: str


class Standing(Model):
    """What no list of changes shows of an issue."""

    now: Issue | None
    """None if it has been deleted. A transferred one has another id or number."""
    waits_for: list[Dependency] = Field(default_factory=list)


class Permission(Model):
    push: Annotated[bool | None, Field(description="Null when GitHub did not say.")]


class Change(InRepository):
    """With no number, it opens an issue."""

    id: str
    number: int | None = None
    title: str = ""
    body: str = ""
    """A new issue's, or a comment. It ends with a mark that is this change's alone."""
    add_labels: list[str] = Field(default_factory=list)
    remove_labels: list[str] = Field(default_factory=list)
    """In lower case. A `*` stands for any text."""
    close: bool = False
    tried_at: float | None = None
    """Set on a retry, so that what the first try wrote is found and not written again."""


class Changed(Model):
    issue: Issue
    url: str
    arrivals: list[Arrival]


READ_ISSUE = Operation("read_issue", "sources", OneIssue, Issue, "Read an issue from GitHub.", timeout=25)
READ_OPEN_ISSUES = Operation(
    "read_open_issues", "sources", InRepository, Page[Issue], "A repository's open issues.", timeout=55
)
READ_STANDING = Operation(
    "read_standing", "sources", OneIssue, Standing, "Whether an issue is there, and what it waits for.", timeout=55
)
READ_PERMISSION = Operation("read_permission", "sources", OneUser, Permission, "Whether someone may push.")
WRITE_CHANGE = Operation("write_change", "sources", Change, Changed, "Open, comment, relabel or close.", timeout=55)
