from typing import Annotated

from pydantic import Field

from shared.contracts.base import Model, Nothing, Operation, Page, Request


class Check(Model):
    name: str
    ok: bool
    detail: str
    fix: str | None = None


class Posted(Model):
    id: str
    kind: str
    data: str


class EventBatch(Request):
    source: str
    turn: tuple[str, int]
    """The sending process, and a count within it."""
    events: list[Posted]


class Examine(Request):
    retry: bool = False


class ReadCopy(Request):
    id: Annotated[str | None, Field(pattern=r"^[0-9a-z-]{1,40}$", description="Left out: take a new copy.")] = None
    offset: Annotated[int, Field(ge=0, lt=2**62)] = 0


class ReadBackup(ReadCopy):
    service: Annotated[str, Field(max_length=40)]


class CopyChunk(Model):
    id: str
    data: Annotated[str, Field(description="Base64. Empty at the end.")]


def ping(service: str) -> Operation[Nothing, Nothing]:
    return Operation("ping", service, Nothing, Nothing, "Answers once the service is ready.", timeout=2)


def checks(service: str) -> Operation[Examine, Page[Check]]:
    return Operation("checks", service, Examine, Page[Check], "The service's part of `doctor`.")


def read_copy(service: str) -> Operation[ReadCopy, CopyChunk]:
    return Operation("read_copy", service, ReadCopy, CopyChunk, "Read a copy of its database.", timeout=140)


def post_events(service: str) -> Operation[EventBatch, Nothing]:
    return Operation("events", service, EventBatch, Nothing, "Apply events from an outbox.", durable=True)


DOCTOR = Operation(
    "doctor", "gateway", Nothing, Page[Check], "Check every service, and name each fix.",
    route="GET /api/doctor", callers="agents", timeout=20,
)  # fmt: skip
RETRY = Operation(
    "retry", "gateway", Nothing, Page[Check], "Retry the events that were set aside, then check every service.",
    route="POST /api/doctor/retry", timeout=20,
)  # fmt: skip
READ_BACKUP = Operation(
    "read_backup", "gateway", ReadBackup, CopyChunk, "Read a service's data as a SQLite file, a piece at a time.",
    route="POST /api/backup/{service}", timeout=150,
)  # fmt: skip
