from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from shared.contracts.base import AnyOperation, Call, Event, Operation, ReplyT, RequestT
from shared.contracts.hub import Check
from shared.database import Transaction

ServiceT = TypeVar("ServiceT")
EventT = TypeVar("EventT", bound=Event)
Handler = Callable[[ServiceT, RequestT, Call], Awaitable[ReplyT]]
Consumer = Callable[[ServiceT, Transaction, EventT], None]
Pruner = Callable[[Transaction, float], int]

PRUNE_ROWS = 500


class Topic(Generic[ServiceT]):
    """One module's handlers, as an APIRouter holds one module's routes."""

    def __init__(self) -> None:
        self.handlers: dict[str, tuple[AnyOperation, Handler[ServiceT, Any, Any]]] = {}
        self.consumers: dict[str, tuple[type[Event], Consumer[ServiceT, Any]]] = {}
        self.starters: list[Callable[[ServiceT], Awaitable[None]]] = []
        self.pruners: list[Pruner] = []
        self.examiners: list[Callable[[ServiceT], Awaitable[list[Check]]]] = []
        self.measurers: list[Callable[[Transaction], None]] = []

    def handles(
        self, operation: Operation[RequestT, ReplyT]
    ) -> Callable[[Handler[ServiceT, RequestT, ReplyT]], Handler[ServiceT, RequestT, ReplyT]]:
        def register(handler: Handler[ServiceT, RequestT, ReplyT]) -> Handler[ServiceT, RequestT, ReplyT]:
            self.handlers[operation.name] = (operation, handler)
            return handler

        return register

    def consumes(self, event: type[EventT]) -> Callable[[Consumer[ServiceT, EventT]], Consumer[ServiceT, EventT]]:
        def register(consumer: Consumer[ServiceT, EventT]) -> Consumer[ServiceT, EventT]:
            self.consumers[event.__name__] = (event, consumer)
            return consumer

        return register

    def at_start(self, starter: Callable[[ServiceT], Awaitable[None]]) -> None:
        """Run once the database is open, before the service takes calls."""
        self.starters.append(starter)

    def prunes(self, pruner: Pruner) -> None:
        """It deletes up to PRUNE_ROWS rows that are older than a time, and says how many."""
        self.pruners.append(pruner)

    def examines(self, examiner: Callable[[ServiceT], Awaitable[list[Check]]]) -> None:
        """It adds its findings to `doctor`."""
        self.examiners.append(examiner)

    def measures(self, measurer: Callable[[Transaction], None]) -> None:
        """It sets gauges whenever `/metrics` is read."""
        self.measurers.append(measurer)
