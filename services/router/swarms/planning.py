"""From what a person typed to an issue, a name and a list of members."""

import re
from collections import Counter

from services.router.naming import checked_repository, name_from_folder
from services.router.swarms.seams import COORDINATOR
from shared.contracts.agents import EVERYONE, MAX_NAME
from shared.contracts.swarms import Role
from shared.errors import Invalid

DEFAULT_ROLES = ("builder", "reviewer")
_NUMBER = r"(?P<number>[1-9][0-9]{0,8})"
_ISSUE = (rf"(?P<repo>.+?)/issues/{_NUMBER}/?(?:[#?].*)?", rf"(?:(?P<repo>[^#]*?) *#)?{_NUMBER}")


def parse_issue(text: str) -> tuple[str | None, int]:
    for pattern in _ISSUE:
        if found := re.fullmatch(pattern, text):
            return checked_repository(found["repo"]) if found["repo"] else None, int(found["number"])
    raise Invalid("That is not an issue; write it as 42 or owner/name#42, or give its URL.")


def default_name(repo: str, number: int) -> str:
    return f"{name_from_folder(repo).lower().replace('.', '-')[:20]}-{number}"


def cast(swarm_name: str, asked: list[Role]) -> dict[str, Role]:
    """By each agent's name, the coordinator first. A second builder is `NAME-builder-2`."""
    leads = [each for each in asked if each.role == COORDINATOR]
    others = [each for each in asked if each.role != COORDINATOR] or [Role(role=role) for role in DEFAULT_ROLES]
    if len(leads) > 1:
        raise Invalid("A swarm has one coordinator; give the others another role.")
    seen, members = Counter[str](), {}
    for member in [*(leads or [Role(role=COORDINATOR)]), *others]:
        seen[member.role] += 1
        name = f"{swarm_name}-{member.role}" + f"-{seen[member.role]}" * (seen[member.role] > 1)
        if member.role == EVERYONE or name in members:
            raise Invalid(f"The role {member.role!r} would not tell one member from the others; choose another.")
        if len(name) > MAX_NAME:
            raise Invalid(f"The name {name} is over {MAX_NAME} characters; shorten the role, or give a short --name.")
        members[name] = member
    return members
