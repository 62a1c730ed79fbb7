"""The Calendar tools."""

import time
import uuid
from zoneinfo import ZoneInfo

from services.sources.context import Sources
from services.sources.google import actions, grants, happenings
from services.sources.google.accounts import Account, Google, google_of
from services.sources.google.calls import Json, Method, Refused
from services.sources.google.tables import Action
from services.sources.subscriptions.base import one_line
from shared.contracts import google as contract
from shared.contracts.base import Call, moment
from shared.contracts.google import ActionView, OfCalendar
from shared.errors import Conflict, Invalid, NotFound
from shared.topic import Topic

topic = Topic[Sources]()

_QUESTIONS = {"insert": "Create this event?", "patch": "Change this event?", "delete": "Delete this event?"}


async def _open(sources: Sources, request: OfCalendar, call: Call) -> tuple[Google, Account]:
    await grants.require(sources, call, "calendar")
    google = google_of(sources)
    return google, google.account(request.account, "calendar")


async def _zone(google: Google, account: Account, request: contract.Span, own: str | None = None) -> ZoneInfo:
    if not (name := request.time_zone or own):
        found = await (await google.api()).read(account, "events.list", calendarId=request.calendar, maxResults=1)
        name = found.get("timeZone", "UTC")
    return happenings.zone(name)


async def _find(google: Google, account: Account, calendar: str, event_id: str) -> Json | None:
    try:
        event = await (await google.api()).read(account, "events.get", calendarId=calendar, eventId=event_id)
    except Refused as refusal:
        if refusal.code not in (404, 410):
            raise
        return None
    return None if event.get("status") == "cancelled" else event


async def _existing(google: Google, account: Account, calendar: str, event_id: str) -> Json:
    if event := await _find(google, account, calendar, event_id):
        return event
    raise NotFound(f"There is no event with id {event_id}; calendar_events shows each one's id.")


@topic.handles(contract.CALENDAR_EVENTS)
async def list_events(sources: Sources, request: contract.ListCalendar, call: Call) -> contract.FoundEvents:
    google, account = await _open(sources, request, call)
    # A page's token holds only for the same bounds, so `next` carries the first page's "now".
    first, _, page = (request.after or "").partition(" ")
    since, until = first or moment(int(time.time())).isoformat(), None
    if request.start or request.end:
        local = await _zone(google, account, request)
        since = happenings.instant(request.start, local, is_end=False) if request.start else since
        until = request.end and happenings.instant(request.end, local, is_end=True)
    events: list[Json] = []
    while True:
        found = await (await google.api()).read(
            account, "events.list", calendarId=request.calendar, timeMin=since, timeMax=until or None, q=request.query,
            singleEvents=True, orderBy="startTime", maxResults=request.limit, pageToken=page or None,
        )  # fmt: skip
        events, page = found.get("items", []), found.get("nextPageToken", "")
        if events or not page:  # An empty page can have a next one.
            break
    items = [
        {"id": each["id"], "series": each.get("recurringEventId", ""), **happenings.facts(each)} for each in events
    ]
    items = [{name: text for name, text in each.items() if text} for each in items]
    return contract.FoundEvents(account=account.address, items=items, next=f"{since} {page}" if page else None)


async def _propose(
    sources: Sources, call: Call, account: Account, calendar: str, verb: str, old: Json, fields: Json
) -> ActionView:
    new = old | fields
    guests = bool(old.get("attendees") or new.get("attendees"))
    lines = happenings.in_words(new)
    if verb == "patch":
        if not (changes := happenings.change_in_words(old, new)):
            raise Invalid("That would change nothing; give the fields that are to differ.")
        lines = ["Event: {title}, {time}".format_map(happenings.facts(old)), *changes]
    lines += ["This is the whole series."] * bool(old.get("recurrence"))
    lines += ["This is one occurrence of a series."] * ("recurringEventId" in old)
    lines += ["The guests will be told."] * guests
    text = "\n".join([_QUESTIONS[verb], "", f"Account: {account.address}", f"Calendar: {calendar}", *lines])
    sent: Json = {"calendarId": calendar, "sendUpdates": "all" if guests else "none"}
    sent |= ({"eventId": old["id"]} if old else {}) | ({"body": fields} if fields else {})
    arguments = {"sent": sent, "id": new["id"], "etag": old.get("etag"), "facts": happenings.facts(new)}
    title = f"The event «{one_line(new.get('summary', ''), 100)}»"
    proposal = actions.Proposal(verb, title, text, arguments, unshown=f"{old.get('id')} {old.get('etag')}")
    return await actions.propose(sources, actions.asker(call), account, proposal)


@topic.handles(contract.CALENDAR_CREATE)
async def create(sources: Sources, request: contract.EventFields, call: Call) -> ActionView:
    google, account = await _open(sources, request, call)
    if not (request.title and request.start):
        raise Invalid("An event needs a `title` and a `start`; give both.")
    fields = happenings.fields_of(request, {}, await _zone(google, account, request))
    # With an id of our own, an event whose answer was lost can be looked up.
    return await _propose(sources, call, account, request.calendar, "insert", {}, fields | {"id": uuid.uuid4().hex})


@topic.handles(contract.CALENDAR_UPDATE)
async def update(sources: Sources, request: contract.UpdateEvent, call: Call) -> ActionView:
    google, account = await _open(sources, request, call)
    if request.default_reminders and request.reminders is not None:
        raise Invalid("`reminders` replaces the defaults that `default_reminders` gives back; give one of the two.")
    old = await _existing(google, account, request.calendar, request.id)
    fields = happenings.fields_of(request, old, await _zone(google, account, request, old["start"].get("timeZone")))
    if request.default_reminders:
        fields["reminders"] = {"useDefault": True, "overrides": []}
    return await _propose(sources, call, account, request.calendar, "patch", old, fields)


@topic.handles(contract.CALENDAR_DELETE)
async def delete(sources: Sources, request: contract.DeleteEvent, call: Call) -> ActionView:
    google, account = await _open(sources, request, call)
    old = await _existing(google, account, request.calendar, request.id)
    return await _propose(sources, call, account, request.calendar, "delete", old, {})


async def _now(google: Google, account: Account, action: Action) -> Json | None:
    return await _find(google, account, action.arguments["sent"]["calendarId"], action.arguments["id"])


async def _method(google: Google, account: Account, action: Action) -> Method:
    etag = action.arguments["etag"]
    if etag and (await _now(google, account, action) or {}).get("etag") != etag:
        raise Conflict("It has changed or gone since it was shown; read it again, and ask again.")
    return Method(f"events.{action.kind}", action.arguments["sent"], if_match=etag)


async def _look_up(google: Google, account: Account, action: Action) -> Json | None:
    event = await _now(google, account, action)
    if action.kind == "delete":
        return None if event else {}
    return (
        event if event and (action.kind == "insert" or happenings.facts(event) == action.arguments["facts"]) else None
    )


for _verb, _done in (("insert", "created"), ("patch", "changed"), ("delete", "deleted")):
    actions.KINDS[_verb] = actions.Kind("calendar", "calendar", _done, _method, _look_up)
