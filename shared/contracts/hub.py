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
    events: list[Posted]


def ping(service: str) -> Operation[Nothing, Nothing]:
    return Operation("ping", service, Nothing, Nothing, "Answers once the service is ready.", timeout=2)


def checks(service: str) -> Operation[Nothing, Page[Check]]:
    return Operation("checks", service, Nothing, Page[Check], "The service's part of `doctor`.")


def post_events(service: str) -> Operation[EventBatch, Nothing]:
    return Operation("events", service, EventBatch, Nothing, "Apply events from an outbox.", durable=True)


DOCTOR = Operation(
    "doctor", "gateway", Nothing, Page[Check], "Check every service, and name each fix.",
    route="GET /api/doctor", callers="agents", timeout=20,
)  # fmt: skip
