"""An agent's name from its folder, and a repository from the way git or a person spells it."""

import re
import unicodedata
from pathlib import PurePosixPath

from shared.contracts.agents import MAX_NAME
from shared.errors import Invalid

RESERVED = ("owner", "all")

NAME = re.compile(r"[^\W_][\w.-]*")
_REPOSITORY = r"(?P<repo>[\w.-]+/[\w.-]+?)(?:\.git)?/*"
_REMOTE = re.compile(
    rf"(?:[a-z+]+://(?:[^/]*@)?(?P<host>[^/:]+)(?::\d*)?/|(?:[^/:]*@)?(?P<alias>[^/:]+):/?){_REPOSITORY}",
    re.IGNORECASE | re.ASCII,
)
_TYPED = re.compile(rf"(?:(?:www\.)?github\.com/)?{_REPOSITORY}", re.IGNORECASE | re.ASCII)
_OTHER_FORGES = re.compile(r"gitlab|bitbucket|codeberg|gitea|sr\.ht|azure\.com", re.IGNORECASE)


def name_key(name: str) -> str:
    """Names are the same whatever their case, as GitHub's labels are."""
    return unicodedata.normalize("NFC", name).casefold()


def name_from_folder(folder: str) -> str:
    name = re.sub(r"[^\w.-]+", "-", unicodedata.normalize("NFC", PurePosixPath(folder).name))
    return name.lstrip("._-")[:MAX_NAME].rstrip("-") or "agent"


def checked_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)
    if not NAME.fullmatch(name):
        raise Invalid(
            f"{name!r} cannot be a name: start with a letter or digit, then use those, `.`, `_` or `-`, "
            f"as in {name_from_folder(name)!r}."
        )
    if name_key(name) in RESERVED:
        raise Invalid(f"The name {name!r} is reserved; choose another: `backline agent start NAME`.")
    return name


def repository_from_origin(url: str | None) -> str | None:
    """Any other host may be GitHub Enterprise or an SSH alias, so only known forges are ruled out."""
    remote = _REMOTE.fullmatch((url or "").strip())
    if not remote or _OTHER_FORGES.search(remote["host"] or remote["alias"]):
        return None
    return remote["repo"]


def checked_repository(text: str) -> str:
    typed = _TYPED.fullmatch(text.strip())
    if repository := typed["repo"] if typed else repository_from_origin(text):
        return repository
    raise Invalid("That is not a GitHub repository; write it as owner/name, or give its URL.")
