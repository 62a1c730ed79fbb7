"""The operations that agents get as MCP tools. They come in sets, since each tool costs tokens in every turn."""

from functools import cache
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from shared.contracts import (
    agents,
    bots,
    continuity,
    github,
    google,
    ledger,
    memory,
    messages,
    notify,
    reports,
    rooms,
    routines,
    swarms,
    telegram,
    timeline,
)
from shared.contracts.agents import Name
from shared.contracts.base import AnyOperation, Model, Operation, Page, Request
from shared.contracts.features import Feature

SETS: dict[str, dict[str, AnyOperation]] = {
    "messages": {
        "tell": messages.SEND,
        "inbox": messages.READ_INBOX,
        "inbox_ack": messages.ACKNOWLEDGE,
        "agents": agents.LIST_AGENTS,
    },
    "team": {
        "tell_many": messages.BROADCAST,
        "message": messages.GET_MESSAGE,
        "cancel": messages.CANCEL,
        "reply_to": timeline.AWAIT_REPLY,
        "inspect": agents.INSPECT_AGENT,
    },
    "session": {"restart": continuity.RESTART_AGENT},
    "history": {"timeline": timeline.READ_TIMELINE, "usage": timeline.READ_USAGE},
    **{
        name: tools
        for part in (github, swarms, notify, reports, telegram, ledger, bots, rooms, memory, routines, google)
        for name, tools in part.TOOL_SETS.items()
    },
}
DEFAULT_SETS = ["messages", "session", "notify", "reports", "ledger", "issues", "telegram"]
# These come on top, unless that agent has a choice of its own.
SETS_OF_A_BOT = ["threads", "projects", "bots", "rooms", "memory", "routines", "task_board"]
SETS_OF_A_THREAD = ["threads"]
SETS_OF_A_SWARM_MEMBER = ["swarms"]
NEEDS: dict[str, Feature] = {"issues": "github", "telegram": "telegram"}
TOOLS = {name: operation for tools in SETS.values() for name, operation in tools.items()}

# Of use to a validator, and only a cost to a model.
_LIMITS = ("minLength", "maxLength", "minItems", "maxItems", "minimum", "maximum", "exclusiveMinimum")
_LEFT_OUT = ("title", "pattern", "additionalProperties", *_LIMITS)


@cache
def input_schema(tool: str) -> dict[str, Any]:
    whole = TOOLS[tool].request.model_json_schema()
    fields = {name: _plain(field) for name, field in whole["properties"].items()}
    return {"type": "object", "properties": fields} | ({"required": whole["required"]} if "required" in whole else {})


def _plain(field: dict[str, Any]) -> dict[str, Any]:
    """With no `anyOf` for a field that may be left out: not every model's API takes one."""
    (kind,) = [each for each in field.get("anyOf", [{}]) if each.get("type") != "null"]
    merged = {key: value for key, value in (kind | field).items() if key not in (*_LEFT_OUT, "anyOf")}
    return {key: _plain(value) if key == "items" else value for key, value in merged.items() if value is not None}


class ForAgent(Request):
    agent: Annotated[Name | None, Field(description="Left out: every agent with no choice of its own.")] = None


class ChooseTools(ForAgent):
    sets: Annotated[
        list[Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=40)]] | None,
        Field(max_length=100, description="Null restores the default."),
    ] = None


class ToolSet(Model):
    name: str
    on: bool
    tools: list[str]
    tokens: Annotated[int, Field(description="An estimate: a third of its characters.")]


LIST_TOOLS = Operation(
    "list_tools", "router", ForAgent, Page[ToolSet], "List the sets of MCP tools, and which are on.",
    route="GET /api/tools", callers="agents",
)  # fmt: skip
CHOOSE_TOOLS = Operation(
    "choose_tools", "router", ChooseTools, Page[ToolSet], "Choose the sets of MCP tools that agents are shown.",
    route="PUT /api/tools",
)  # fmt: skip
