"""A GitHub issue, as people name one."""

import re

from shared.errors import Invalid

_REPO, _NUMBER = r"(?P<repo>[\w.-]+/[\w.-]+)", r"0*(?P<number>[1-9]\d{0,9})"
_LINK = re.compile(
    rf"<?(?:https?://)?(?:www\.)?(?P<host>[\w.:-]+)/{_REPO}/(?:issues|pull)/{_NUMBER}(?:[/?#]\S*)?>?", re.ASCII
)
_SHORT = re.compile(rf"(?:{_REPO} ?#|#|gh-)?{_NUMBER}", re.ASCII)


def url(typed: str, own_repo: str | None) -> str:
    """In lower case, as GitHub ignores it. GitHub forwards an issue's address to a pull request of that number."""
    found = _LINK.fullmatch(typed.lower()) or _SHORT.fullmatch(typed.lower())
    if not found or not (repo := found["repo"] or own_repo):
        raise Invalid(f"{typed!r} does not name a GitHub issue; write it like owner/repo#12, or give its URL.")
    return f"https://{found.groupdict().get('host', 'github.com')}/{repo.lower()}/issues/{found['number']}"


def short(address: str) -> str:
    *_, owner, repo, _, number = address.split("/")
    return f"{owner}/{repo}#{number}"
