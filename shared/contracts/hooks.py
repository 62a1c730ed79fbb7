"""Inbound webhooks, and the port that lets them in."""

from datetime import datetime
from ipaddress import ip_address
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints
from pydantic_core import PydanticCustomError

from shared.contracts.agents import Name, ProfileName
from shared.contracts.base import WITHOUT_NUL, Model, Nothing, Operation, Page, Paged, Request, SettingsPart
from shared.contracts.speech import Address


def _listen(value: object) -> str:
    if not (text := str(value).strip()):
        return ""
    address, _, port = text.rpartition(":")
    try:
        parsed = ip_address("127.0.0.1" if address in ("", "localhost") else address.strip("[]"))
        if port.isdecimal() and 0 < int(port) < 65536:
            return f"[{parsed}]:{int(port)}" if parsed.version == 6 else f"{parsed}:{int(port)}"
    except ValueError:
        pass
    raise PydanticCustomError("listen", "give a port, or an IP address and a port, as in 7131 or 0.0.0.0:7131")


Listen = Annotated[str, BeforeValidator(_listen)]


class HookSettings(SettingsPart):
    hooks_listen: Listen = Field("", description="Where a second port takes webhooks and nothing else. Empty: nowhere.")
    hooks_url: Address = Field("", description="That port's address from outside, such as a tunnel's.")


class CreateHook(Request):
    agent: Name
    name: Annotated[ProfileName | None, Field(description="What the agent is told it is, such as `ci`.")] = None


class OneHook(Request):
    id: Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=100, pattern=WITHOUT_NUL)]


class ChangeToken(OneHook):
    op: Annotated[Literal["show", "new", "off"], Field(description="`show` makes one if there is none.")] = "show"


class HookView(Model):
    id: str
    name: str
    agent: str
    url: str
    has_token: bool
    calls: int
    created_at: datetime
    called_at: datetime | None
    tested_at: Annotated[datetime | None, Field(description="The last test event, which woke nobody.")]


class CreatedHook(HookView):
    secret: Annotated[str, Field(description="Shown only now.")]


class HookToken(Model):
    id: str
    url: str
    token: str | None


class Expose(Request):
    listen: Annotated[Listen, Field(description="A port, or ADDRESS:PORT. Empty closes it.")]
    url: Address | None = None


class Exposure(Model):
    listen: str | None
    url: Annotated[str, Field(description="Where senders reach the hub.")]


CREATE_HOOK = Operation(
    "create_hook", "gateway", CreateHook, CreatedHook, "Make a webhook for an agent.", route="POST /api/hooks"
)
LIST_HOOKS = Operation("list_hooks", "gateway", Paged, Page[HookView], "List the webhooks.", route="GET /api/hooks")
REVOKE_HOOK = Operation(
    "revoke_hook", "gateway", OneHook, HookView, "End a webhook, with its secret and token.",
    route="DELETE /api/hooks/{id}",
)  # fmt: skip
HOOK_TOKEN = Operation(
    "hook_token", "gateway", ChangeToken, HookToken, "Show, replace or remove a webhook's bearer token.",
    route="POST /api/hooks/{id}/token",
)  # fmt: skip
EXPOSE = Operation(
    "expose", "gateway", Expose, Exposure, "Open or close the port that takes only webhooks.",
    route="PUT /api/exposure",
)  # fmt: skip
GET_EXPOSURE = Operation(
    "get_exposure", "gateway", Nothing, Exposure, "Say where webhooks are taken.", route="GET /api/exposure"
)
