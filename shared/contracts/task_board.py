"""One shared list of what is to be done."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from shared.contracts.base import WITHOUT_NUL, Model, Operation, Paged, Request
from shared.contracts.plans import spelled
from shared.contracts.sessions import Answer, Id, Line, Listing, One

MAX_LINKS, MAX_NOTES, MAX_TITLE, MAX_LABEL = 20, 4000, 500, 200
MAX_IMPORT_CHARACTERS, MAX_IMPORT_ITEMS = 1_000_000, 10_000

ItemStatus = Annotated[
    Literal["todo", "doing", "blocked", "done", "dropped"], spelled(to_do="todo", in_progress="doing", completed="done")
]
DateOrder = Literal["dmy", "mdy"]
Notes = Annotated[str, Field(max_length=MAX_NOTES, pattern=WITHOUT_NUL)]
Link = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000, pattern=WITHOUT_NUL)]


class Filed(Request):
    owner: Id | None = None
    project: Id | None = None


class Sorted(Filed):
    status: ItemStatus | None = None
    group: Id | None = None


class ListItems(Paged, Sorted):
    all: bool = False


class Fields(Sorted):
    due: Id | None = None
    links: Annotated[list[Link], Field(max_length=MAX_LINKS)] | None = None
    notes: Notes | None = None
    plan_id: Id | None = None


class AddItem(Fields):
    title: Line


class UpdateItem(Fields, One):
    title: Line | None = None
    notes_append: Notes | None = None


class ImportItems(Filed):
    markdown: Annotated[str, Field(max_length=MAX_IMPORT_CHARACTERS, pattern=WITHOUT_NUL)]
    date_order: DateOrder | None = None


class ItemView(Answer):
    id: str
    title: str
    status: ItemStatus
    owner: Annotated[str, Field(description="An agent's id. Empty is the person.")]
    owner_name: str
    project: str
    due: date | None
    group: str
    links: list[str]
    notes: str
    plan_id: str | None
    at: datetime
    updated: datetime
    by: str


class Items(Listing[ItemView]):
    text: str


class Skipped(Model):
    line: int
    text: str
    reason: str


class Imported(Answer):
    added: list[ItemView]
    already_there: int
    skipped: list[Skipped]


LIST_ITEMS = Operation(
    "task_board_list", "ledger", ListItems, Items, "List the shared to-do board. owner: a name, me or person.",
    route="GET /api/ledger/items", callers="visitors",
)  # fmt: skip
GET_ITEM = Operation(
    "task_board_get", "ledger", One, ItemView, "Read an item.", route="GET /api/ledger/items/{id}", callers="visitors"
)
ADD_ITEM = Operation(
    "task_board_add", "ledger", AddItem, ItemView, "Add to it. due: YYYY-MM-DD.",
    route="POST /api/ledger/items", callers="visitors",
)  # fmt: skip
UPDATE_ITEM = Operation(
    "task_board_update", "ledger", UpdateItem, ItemView, "Change an item's given fields.",
    route="PATCH /api/ledger/items/{id}", callers="visitors",
)  # fmt: skip
REMOVE_ITEM = Operation(
    "task_board_remove", "ledger", One, ItemView, "Delete an item. Prefer status dropped.",
    route="DELETE /api/ledger/items/{id}", callers="visitors",
)  # fmt: skip
IMPORT_ITEMS = Operation(
    "task_board_import", "ledger", ImportItems, Imported, "Add a Markdown checklist's items.",
    route="POST /api/ledger/items/import", callers="visitors", timeout=60,
)  # fmt: skip
