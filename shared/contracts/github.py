"""GitHub as the team's work queue: its settings, and what people and agents do with issues."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints
from pydantic_core import PydanticCustomError

from shared.contracts.agents import Name
from shared.contracts.base import WITHOUT_NUL, AnyOperation, Model, Nothing, Operation, Page, Request, SettingsPart
from shared.contracts.events import EventView

MAX_BODY = 65_000  # GitHub takes 65,536 characters, and the hub adds a few.
MAX_LABEL = 50


def _root(value: object) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", value.strip(), re.ASCII)):
        raise PydanticCustomError("url", "give the API's root, such as https://HOST/api/v3")
    return value.strip().rstrip("/")


def _logins(value: object) -> object:
    names = value.replace(",", " ").split() if isinstance(value, str) else value
    return [str(name).lower().removeprefix("@") for name in names] if isinstance(names, list) else names


class GitHubSettings(SettingsPart):
    github_api_url: Annotated[str, BeforeValidator(_root)] = Field(
        "https://api.github.com", description="GitHub's API. For Enterprise Server: https://HOST/api/v3."
    )
    github_app_id: Annotated[str, BeforeValidator(lambda value: str(value).strip())] = Field(
        "", pattern=r"^[\w.]*$", description="A GitHub App's id. Its private key is the secret GITHUB_APP_KEY."
    )
    github_poll_interval_seconds: float = Field(
        60, ge=0.05, le=86400, description="The time between polls of each repository."
    )
    github_trusted: Annotated[list[str], BeforeValidator(_logins)] = Field(
        [], description="Logins, such as dependabot[bot], that are trusted without push access."
    )


def _text(most: int, least: int = 0) -> StringConstraints:
    return StringConstraints(strip_whitespace=True, min_length=least, max_length=most, pattern=WITHOUT_NUL)


Reference = Annotated[str, _text(300, 1), BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class Writes(Request):
    key: Annotated[str | None, _text(200, 1)] = None
    """A repeat with this key writes nothing twice."""


class CreateIssue(Writes):
    title: Annotated[str, _text(256, 1)]
    body: Annotated[str, _text(MAX_BODY)] = ""
    to: list[Name] = Field([], max_length=20, description="The agents that it is for.")
    repo: Annotated[Reference | None, Field(description="owner/name. Left out: theirs, or else yours.")] = None
    labels: list[Annotated[str, _text(MAX_LABEL, 1)]] = Field([], max_length=50)
    blocking: Annotated[bool, Field(description="Someone waits for it, so it goes first.")] = False


class CommentOnIssue(Writes):
    issue: Annotated[Reference, Field(description="owner/name#42")]
    text: Annotated[str, _text(MAX_BODY, 1)]


class FinishIssue(Writes):
    issue: Annotated[Reference | None, Field(description="owner/name#42. Left out: your current one.")] = None
    text: Annotated[str, _text(MAX_BODY), Field(description="A last comment.")] = ""
    to: Annotated[Name | None, Field(description="Hand it to this agent, and leave it open.")] = None


class Written(Model):
    id: Annotated[str, Field(description="owner/name#42")]
    url: str
    state: str
    labels: list[str]
    outcome: Literal["stored", "held"]
    detail: str | None


class ListIssues(Request):
    agent: Annotated[Name | None, Field(description="Only this agent's.")] = None
    repo: Annotated[Reference | None, Field(description="Instead, all that is open in this repository.")] = None


class IssueView(Model):
    id: str
    title: Annotated[str | None, Field(description="An agent is not shown a stranger's.")]
    url: str
    labels: list[str]
    agent: str | None
    place: Literal["current", "waiting", "blocked"] | None


class RepositoryView(Model):
    name: str
    owners: list[str]
    watchers: list[str]
    last_event: EventView | None


CREATE_ISSUE = Operation(
    "create_issue", "router", CreateIssue, Written, "Open a GitHub issue, to give work to another agent.",
    route="POST /api/issues", callers="agents", timeout=60,
)  # fmt: skip
COMMENT_ON_ISSUE = Operation(
    "comment_on_issue", "router", CommentOnIssue, Written, "Comment on an issue or a pull request.",
    route="POST /api/issues/comment", callers="agents", timeout=60,
)  # fmt: skip
FINISH_ISSUE = Operation(
    "finish_issue", "router", FinishIssue, Written, "Close an issue, or hand it over. Your next one follows.",
    route="POST /api/issues/done", callers="agents", timeout=60,
)  # fmt: skip
LIST_ISSUES = Operation(
    "list_issues", "router", ListIssues, Page[IssueView], "List each agent's issues, in the order that it gets them.",
    route="GET /api/issues", callers="agents", timeout=60,
)  # fmt: skip
LIST_REPOSITORIES = Operation(
    "list_repositories", "router", Nothing, Page[RepositoryView], "Each tracked repository, and its last event.",
    route="GET /api/repositories", callers="agents",
)  # fmt: skip

TOOL_SETS: dict[str, dict[str, AnyOperation]] = {
    "issues": {
        "issue_create": CREATE_ISSUE,
        "issue_comment": COMMENT_ON_ISSUE,
        "issue_done": FINISH_ISSUE,
        "issue_list": LIST_ISSUES,
    }
}
