"""What an agent is told when it starts."""

from typing import Annotated

from pydantic import Field, StringConstraints

from shared.contracts.agents import OneAgent
from shared.contracts.base import WITHOUT_NUL, Model, Nothing, Operation, Page, Request

# Some CLIs take the brief as one argument, and Linux allows that 128 kB.
MAX_BRIEF = 30_000


class OneTemplate(Request):
    scope: Annotated[
        str,
        StringConstraints(strip_whitespace=True, max_length=100, pattern=WITHOUT_NUL),
        Field(description="`hub`, `all`, `tag:TAG` or `agent:NAME`."),
    ]


class SetTemplate(OneTemplate):
    text: Annotated[str | None, Field(max_length=MAX_BRIEF, description="Null restores the default.")] = None


class TemplateView(Model):
    scope: str
    text: str
    edited: bool


class Brief(Model):
    text: str
    scopes: Annotated[list[str], Field(description="The templates that it is made of, in order.")]


LIST_TEMPLATES = Operation(
    "list_templates", "router", Nothing, Page[TemplateView], "List the templates of the brief.",
    route="GET /api/brief",
)  # fmt: skip
GET_TEMPLATE = Operation(
    "get_template", "router", OneTemplate, TemplateView, "Read one template of the brief.",
    route="GET /api/brief/{scope}",
)  # fmt: skip
SET_TEMPLATE = Operation(
    "set_template", "router", SetTemplate, TemplateView, "Change a template. Agents get it when they next start.",
    route="PUT /api/brief/{scope}",
)  # fmt: skip
PREVIEW_BRIEF = Operation(
    "preview_brief", "router", OneAgent, Brief, "The brief that an agent would start with now; an agent, only its own.",
    route="GET /api/agents/{name}/brief", callers="agents",
)  # fmt: skip
