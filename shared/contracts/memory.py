"""What an agent has learned, and keeps from one conversation to the next."""

import re
import unicodedata
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from shared.contracts.agents import Name
from shared.contracts.base import AnyOperation, Model, Operation, Page, Paged, Request, SettingsPart

MAX_MEMORY_CHARACTERS = 4000
MAX_IMPORTED = 200

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ufeff]")


def without_memory(prompt: str) -> str:
    """With no prompt hook, the block follows the message. It stays out of the timeline, which others may read."""
    before, opening, rest = prompt.rpartition("\n<memory>\n")
    return before.rstrip() if opening and rest.rstrip().endswith("\n</memory>") else prompt


def plain(text: object) -> object:
    """It may end up in a terminal."""
    return _UNSAFE.sub("", text.replace("\r\n", "\n")).strip() if isinstance(text, str) else text


def _folded(text: object) -> object:
    return " ".join(unicodedata.normalize("NFC", str(plain(text))).lower().split()) if isinstance(text, str) else text


def _listed(tags: object) -> object:
    if isinstance(tags, str):
        tags = tags.split(",")
    return [tag for tag in map(_folded, tags) if tag != ""] if isinstance(tags, list) else tags or []


Kind = Annotated[Literal["user", "pref", "fact", "howto", "note"], BeforeValidator(_folded)]
Key = Annotated[str, StringConstraints(min_length=1, max_length=200), BeforeValidator(_folded)]
Tags = Annotated[
    list[Annotated[str, StringConstraints(max_length=60)]],
    Field(max_length=20),
    BeforeValidator(_listed),
    AfterValidator(lambda tags: list(dict.fromkeys(tags))),
]
Whose = Annotated[Name | None, Field(description="For the owner; an agent leaves it out.")]


class MemorySettings(SettingsPart):
    memory_block_characters: int = Field(
        3000, ge=500, le=4500, description="How much of its memory an agent is given at each turn."
    )


class Keyed(Request):
    key: Key
    text: Annotated[str, StringConstraints(min_length=1, max_length=MAX_MEMORY_CHARACTERS), BeforeValidator(plain)]


class Item(Keyed):
    kind: Kind = "fact"
    tags: Tags = Field(default_factory=list)


class Save(Keyed):
    """A kind or tags that are left out stay as they were."""

    kind: Annotated[
        Kind | None, Field(description="user: about the person; pref: how they want things done; note: short-lived.")
    ] = None
    tags: Tags | None = None
    agent: Whose = None


class Exported(Item):
    id: Annotated[str | None, Field(description="Not kept.")] = None
    updated_at: datetime | None = None


class MemoryView(Model):
    id: str
    key: str
    kind: Kind
    text: str
    tags: list[str]
    updated_at: datetime


class Recall(Request):
    query: Annotated[str, Field(min_length=1, max_length=2000)]
    limit: Annotated[int, Field(ge=1, le=100)] = 10
    agent: Whose = None


class OneMemory(Request):
    key: Key
    agent: Whose = None


class ListMemories(Paged):
    agent: Whose = None
    kind: Kind | None = None
    key: Key | None = None


class Import(Request):
    agent: Name
    items: Annotated[list[Exported], Field(max_length=MAX_IMPORTED)]


class Imported(Model):
    saved: int
    kept: Annotated[int, Field(description="Those of which the hub has the same or a later version.")]


class Prompted(Request):
    agent_id: str
    text: str


class Block(Model):
    text: str


SAVE = Operation(
    "memory_save", "bots", Save, MemoryView, "Remember something for good. It replaces the item with that key.",
    route="POST /api/memories", callers="agents",
)  # fmt: skip
RECALL = Operation(
    "memory_recall", "bots", Recall, Page[MemoryView], "Search your memory by words, the best match first.",
    route="GET /api/memories/recall", callers="agents",
)  # fmt: skip
FORGET = Operation(
    "memory_forget", "bots", OneMemory, MemoryView, "Forget the item with this key.",
    route="DELETE /api/memories", callers="agents",
)  # fmt: skip
LIST_MEMORIES = Operation(
    "list_memories", "bots", ListMemories, Page[MemoryView], "List an agent's memory by kind, the newest first.",
    route="GET /api/memories", callers="agents",
)  # fmt: skip
IMPORT = Operation(
    "import_memories", "bots", Import, Imported, "Add exported items to an agent's memory.",
    route="POST /api/memories/import", timeout=60,
)  # fmt: skip
# A hook waits for a second at most.
MEMORY_BLOCK = Operation("memory_block", "bots", Prompted, Block, "What to recall in this turn.", timeout=0.5)

TOOL_SETS: dict[str, dict[str, AnyOperation]] = {
    "memory": {"memory_save": SAVE, "memory_recall": RECALL, "memory_forget": FORGET}
}
