from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from shared.errors import Invalid, NotAllowed, Problem, TooLarge

WITHOUT_NUL = r"^[^\x00]*$"  # PostgreSQL can neither store nor look up that character.
VISITOR = "visitor:"
LEDGER_ONLY = "This token is for the ledger alone. To act as an agent, use one from `backline token --agent NAME`."


class Model(BaseModel):
    # Schemas are built on first use, which keeps start-up short.
    model_config = ConfigDict(defer_build=True)


class Request(Model):
    model_config = ConfigDict(extra="forbid")


class SettingsPart(Model):
    """A setting's key is its field's name with a dot for the first underscore."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", ".", 1), allow_inf_nan=False)


class Event(Model):
    """A fact that one service commits to its outbox and another applies once, in order."""

    consumer: ClassVar[str]


class Nothing(Request):
    pass


class Paged(Request):
    after: Annotated[str | None, Field(max_length=100, pattern=WITHOUT_NUL, description="The last page's `next`.")] = (
        None
    )
    limit: Annotated[int, Field(ge=1, le=1000)] = 200

    def position(self) -> int | None:
        """`after`, for the lists that are continued by a number."""
        if self.after is None:
            return None
        if not (self.after.isdecimal() and len(self.after) < 19):
            raise Invalid("`after` is not a position in this list; pass a page's `next`, or an event's id.")
        return int(self.after)


Item = TypeVar("Item")


class Page(Model, Generic[Item]):
    items: list[Item]
    next: str | None = None


@dataclass(frozen=True)
class Call:
    """Who asks, as the gateway stamped it. `agent_id` is None for the owner and for services.

    A visitor, which is `backline mcp` outside a pane, has an id there that no agent has. So a check that has not
    heard of visitors does not take one for the owner.
    """

    id: str = ""
    agent_id: str | None = None
    host_id: str | None = None
    """Set when it comes from a host with a credential of its own, which is not trusted as the hub."""

    @property
    def is_visitor(self) -> bool:
        return (self.agent_id or "").startswith(VISITOR)

    @property
    def visitors_host(self) -> str | None:
        """The joined host that admitted it."""
        return (self.agent_id or "").partition("@")[2] or None


RequestT = TypeVar("RequestT", bound=Request)
ReplyT = TypeVar("ReplyT", bound=Model)


@dataclass(frozen=True)
class Operation(Generic[RequestT, ReplyT]):
    name: str
    service: str
    request: type[RequestT]
    reply: type[ReplyT]
    summary: str
    route: str | None = None
    """Such as "GET /api/agents/{name}". Without one, only services can call it."""
    callers: Literal["owner", "agents", "visitors"] = "owner"
    """The owner may call whatever agents may, and agents whatever visitors may."""
    durable: bool = False
    """Travels on the service's ordered JetStream stream, not by request and reply."""
    timeout: float = 10

    def subject(self, address: str, sender: str) -> str:
        kind = "command" if self.durable else "query"
        return f"{kind}.{self.service}.{address}.{sender}.{self.name}"

    def authorise(self, call: Call) -> None:
        if call.is_visitor and self.callers != "visitors":
            raise NotAllowed(LEDGER_ONLY)
        if call.agent_id and self.callers == "owner":
            raise NotAllowed("Only the owner may do this; an agent's token cannot. Ask the owner.")

    def parse(self, fields: object) -> RequestT:
        try:
            return self.request.model_validate(fields)
        except ValidationError as error:
            raise explain(error, self.request) from None


AnyOperation = Operation[Any, Any]


def explain(error: ValidationError, model: type[Model]) -> Problem:
    """Turn a validation error into a sentence that does not repeat the input."""
    faults = error.errors(include_input=False)[:3]
    plainer = {
        "extra_forbidden": f"no such field; there are {', '.join(model.model_fields) or 'none'}",
        "float_parsing": "give a plain number with no unit, in seconds unless the name says otherwise",
    }
    for fault in faults:
        if fault.get("ctx", {}).get("pattern") == WITHOUT_NUL:
            fault["msg"] = "it holds a NUL character, which cannot be stored; remove that"
    sentences = [
        f"`{'.'.join(map(str, fault['loc']))[:60] or 'request'}`: {plainer.get(fault['type'], fault['msg'])}"
        for fault in faults
    ]
    kind = TooLarge if faults[0]["type"] == "too_large" else Invalid
    return kind("; ".join(sentences).rstrip(".") + ".")


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
