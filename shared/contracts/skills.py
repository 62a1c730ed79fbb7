"""A host's skill store, and which agents get which skill."""

import unicodedata
from typing import Annotated

from pydantic import AfterValidator, Field, StringConstraints

from shared.contracts.agents import MAX_TAGS, Directory
from shared.contracts.base import WITHOUT_NUL, Model, Operation, Page, Request
from shared.contracts.profiles import OnHost


def spelled(tag: str) -> str:
    return ":".join(part.strip() for part in unicodedata.normalize("NFC", tag).casefold().split(":"))


SkillName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255, pattern=WITHOUT_NUL)]
Audience = Annotated[
    str,
    Field(pattern=r"^\s*((?i:agent)\s*:\s*)?[\w.-]+\s*$", max_length=100, description="A tag, `all` or `agent:NAME`."),
    AfterValidator(spelled),
]


class SkillView(Model):
    name: str
    path: str
    description: str = ""
    tags: list[str] = Field(default_factory=list)
    agents: Annotated[list[str], Field(description="Those that get it.")] = Field(default_factory=list)
    problem: Annotated[str | None, Field(description="Why it is skipped.")] = None


class Skills(Page[SkillView]):
    store: str
    problems: Annotated[list[str], Field(description="Projects in which links could not be made.")]


class OneSkill(OnHost):
    name: SkillName


class AddSkill(OnHost):
    path: Annotated[Directory, Field(description="A folder with a SKILL.md, on that host. It is copied.")]
    tags: Annotated[list[Audience], Field(max_length=MAX_TAGS)] = Field(default_factory=list)
    replace: bool = False


class TagSkill(OneSkill):
    tags: Annotated[list[Audience], Field(min_length=1, max_length=MAX_TAGS)]
    remove: bool = False


class Learner(Model):
    name: str
    dir: str
    runtime: str
    tags: list[str]


class LinkSkills(Request):
    agents: list[Learner]
    """All of this host's, or all in `dir`. Links that none of them needs are removed."""
    dir: str | None


LIST_SKILLS = Operation(
    "list_skills", "router", OnHost, Skills, "List a host's skills, and who gets each.",
    route="GET /api/skills", callers="agents", timeout=35,
)  # fmt: skip
ADD_SKILL = Operation(
    "add_skill", "router", AddSkill, SkillView, "Copy a skill into a host's store.",
    route="POST /api/skills", timeout=95,
)  # fmt: skip
TAG_SKILL = Operation(
    "tag_skill", "router", TagSkill, SkillView, "Add or remove tags in a skill's SKILL.md.",
    route="POST /api/skills/{name}/tags", timeout=45,
)  # fmt: skip
REMOVE_SKILL = Operation(
    "remove_skill", "router", OneSkill, SkillView, "Unlink a skill, and move it to the store's `.removed` folder.",
    route="DELETE /api/skills/{name}", timeout=45,
)  # fmt: skip
LINK_SKILLS = Operation("link_skills", "terminal", LinkSkills, Skills, "Bring the links up to date.", timeout=15)
STORE_SKILL = Operation("store_skill", "terminal", AddSkill, SkillView, "Copy a skill into the store.", timeout=60)
RETAG_SKILL = Operation("retag_skill", "terminal", TagSkill, SkillView, "Change a skill's tags.")
DROP_SKILL = Operation("drop_skill", "terminal", OneSkill, SkillView, "Take a skill out of the store.")
