import sqlalchemy as sa
from sqlmodel import Field

from services.router.tables import RouterTable


class RepoName(RouterTable, table=True):
    """A renamed repository has several."""

    __tablename__ = "repo_name"

    name: str = Field(primary_key=True)  # In lower case.
    repo_id: str = Field(index=True)


class KnownIssue(RouterTable, table=True):
    """An issue or a pull request, as it was last heard of."""

    __tablename__ = "known_issue"

    key: str = Field(primary_key=True)  # The repository's id, `#` and the number.
    github_id: int = Field(index=True, sa_type=sa.BigInteger)
    repo: str
    repo_id: str
    number: int = Field(sa_type=sa.BigInteger)
    is_pull: bool
    url: str
    opener: str
    open: bool
    labels: list[str] = Field(sa_type=sa.JSON)
    named: dict[str, str] = Field(sa_type=sa.JSON)  # The agent's id for each name in a label, so a rename loses none.
    # `trusted`, or `released` by the owner. Until then it has no title or body here, and a released one's stay as
    # the owner saw them.
    admitted: str | None
    title: str | None
    body: str | None
    created_at: float
    updated_at: float
    heard_at: float


class Work(RouterTable, table=True):
    """One issue in one agent's queue."""

    __table_args__ = (sa.Index("work_queue", "agent_id", "state", "rank", "created_at", "number"),)

    key: str = Field(primary_key=True)  # The issue's key, then the agent's id.
    issue_key: str = Field(index=True)
    agent_id: str
    # waiting, then handed, then done. One that is no longer wanted before it has arrived is recalled, then
    # dropped. A pull request is not queued, but only noticed.
    state: str
    as_owner: bool
    rank: int
    created_at: float
    number: int = Field(sa_type=sa.BigInteger)
    event_id: int = Field(sa_type=sa.BigInteger)
    author_id: str | None
    hop: int
    message_id: str | None


class Link(RouterTable, table=True):
    """One issue waits for another. These are GitHub's ids, since the two may be in different repositories."""

    key: str = Field(primary_key=True)
    waiter: int = Field(index=True, sa_type=sa.BigInteger)
    blocker: int = Field(index=True, sa_type=sa.BigInteger)
    open: bool


class PushAccess(RouterTable, table=True):
    __tablename__ = "push_access"

    key: str = Field(primary_key=True)  # The repository's id, then the login.
    push: bool | None
    asked_at: float


class IssueWrite(RouterTable, table=True):
    """Stored before GitHub is called, as its webhook may come before its reply."""

    __tablename__ = "issue_write"

    id: str = Field(primary_key=True)
    digest: str
    subject: str = Field(index=True)  # owner/name#42, in lower case.
    agent_id: str | None
    expected: list[str] = Field(sa_type=sa.JSON)  # The kinds of event that it causes, and that have yet to come.
    change: str
    hop: int
    state: str  # running, then answered; or unsure, if its caller could not be told whether it was made.
    result: str | None
    at: float
