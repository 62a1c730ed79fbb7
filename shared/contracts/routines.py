"""Prompts and reminders that the clock sends."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints
from pydantic_core import PydanticCustomError

from shared.contracts.agents import Name
from shared.contracts.base import WITHOUT_NUL, AnyOperation, Event, Model, Operation, Page, Paged, Request, SettingsPart
from shared.errors import Invalid
from shared.zones import named_zone

MAX_PROMPT_CHARACTERS = 20_000

Kind = Literal["repeats", "once", "reminder"]
ZoneSource = Literal["person.tz", "person.tz.device", "tz.machine", "default"]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200, pattern=WITHOUT_NUL)]
Prompt = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_PROMPT_CHARACTERS, pattern=WITHOUT_NUL)
]
Whose = Annotated[Name | None, Field(description="For the owner; an agent leaves it out.")]


def _zone_name(name: str) -> str:
    try:
        return named_zone(name).key if name.strip() else ""
    except Invalid as problem:
        raise PydanticCustomError("zone", "{said}", {"said": str(problem)}) from None


ZoneName = Annotated[str, Field(max_length=100), AfterValidator(_zone_name)]


class RoutineSettings(SettingsPart):
    person_tz: ZoneName = Field("", description="Your time zone, which routines and reminders follow.")
    person_tz_device: ZoneName = Field(
        "", alias="person.tz.device", description="The zone that your device reported. It counts without person.tz."
    )
    tz_machine: ZoneName = Field("", description="The hub's own zone. Empty: the system's.")


class Timed(Request):
    at: Annotated[Words | None, Field(description="Once: `in 20m`, `tomorrow 9am`, `2027-10-14T09:00`.")] = None
    cron: Annotated[Words | None, Field(description="Repeating: five fields, or `@daily`.")] = None
    tz: Annotated[Words | None, Field(description="`person` (the default), `machine` or an IANA zone.")] = None
    name: Annotated[Words | None, Field(description="The name or id of one of yours changes that one.")] = None
    agent: Whose = None


class SetRoutine(Timed):
    prompt: Annotated[Prompt | None, Field(description="What you will be sent.")] = None
    on: Annotated[bool | None, Field(description="False pauses it.")] = None


class Remind(Timed):
    text: Annotated[Prompt, Field(max_length=2000)]


class OneRoutine(Request):
    id: Annotated[Words, Field(description="Or its name.")]
    agent: Whose = None


class ListRoutines(Paged):
    agent: Whose = None


class RoutineView(Model):
    id: str
    agent: str
    name: str
    kind: Kind
    text: str
    cron: str | None
    tz: str
    state: Literal["pending", "paused", "done"]
    next_at: datetime | None
    last_at: datetime | None
    shown: Annotated[str, Field(description="When it next fires, or last did, on the person's clock.")]


class Preview(Request):
    cron: Words
    tz: Words = "person"
    after: Annotated[Words | None, Field(description="An ISO 8601 time. Left out: now.")] = None
    count: Annotated[int, Field(ge=1, le=1000)] = 5


class ChooseZone(Request):
    tz: Annotated[Words | None, Field(description="An IANA zone. Left out: only tell the present one.")] = None


class ZoneView(Model):
    tz: str
    source: ZoneSource
    now: datetime
    id: Annotated[str | None, Field(description="The ask that waits for the person, if there is one.")] = None


class Run(Model):
    routine_id: str
    number: int
    agent_id: str
    name: str
    text: str
    reminder: bool


class RoutinesFired(Event):
    consumer = "router"
    runs: list[Run]
    at: float


class ZoneChosen(Event):
    consumer = "router"
    tz: str


SET_ROUTINE = Operation(
    "set_routine", "sources", SetRoutine, RoutineView, "Have a prompt sent to you, once or on a schedule.",
    route="POST /api/routines", callers="agents",
)  # fmt: skip
REMIND = Operation(
    "remind", "sources", Remind, RoutineView, "Alert the person with this text at a time. It starts no turn.",
    route="POST /api/reminders", callers="agents",
)  # fmt: skip
LIST_ROUTINES = Operation(
    "list_routines", "sources", ListRoutines, Page[RoutineView], "List routines and reminders, the next one first.",
    route="GET /api/routines", callers="agents",
)  # fmt: skip
PREVIEW = Operation(
    "preview_routine", "sources", Preview, Page[datetime], "The times, in UTC, at which a cron line would fire.",
    route="GET /api/routines/preview", callers="agents",
)  # fmt: skip
RUN_ROUTINE = Operation(
    "run_routine", "sources", OneRoutine, RoutineView, "Fire a routine now. Its schedule stays as it is.",
    route="POST /api/routines/{id}/run",
)  # fmt: skip
PAUSE_ROUTINE = Operation(
    "pause_routine", "sources", OneRoutine, RoutineView, "Stop a routine from firing.",
    route="POST /api/routines/{id}/pause", callers="agents",
)  # fmt: skip
RESUME_ROUTINE = Operation(
    "resume_routine", "sources", OneRoutine, RoutineView, "Let a paused routine fire again, from now on.",
    route="POST /api/routines/{id}/resume", callers="agents",
)  # fmt: skip
REMOVE_ROUTINE = Operation(
    "remove_routine", "sources", OneRoutine, RoutineView, "Remove a routine or a reminder.",
    route="DELETE /api/routines/{id}", callers="agents",
)  # fmt: skip
CHOOSE_ZONE = Operation(
    "choose_zone", "sources", ChooseZone, ZoneView,
    "The person's time zone and clock. With tz, ask them to change it.", route="POST /api/timezone", callers="agents",
)  # fmt: skip

TOOL_SETS: dict[str, dict[str, AnyOperation]] = {
    "routines": {
        "routine_set": SET_ROUTINE,
        "routine_list": LIST_ROUTINES,
        "routine_remove": REMOVE_ROUTINE,
        "remind_person": REMIND,
        "person_timezone": CHOOSE_ZONE,
    }
}
