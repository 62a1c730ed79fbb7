"""The task board: one shared list of what is to be done."""

import asyncio
from collections import Counter
from datetime import date
from pathlib import PurePosixPath
from typing import Any

import sqlalchemy as sa
from sqlmodel import col, select

from services.ledger.context import Ledger
from services.ledger.work import dates, plans, rows
from services.ledger.work.actors import PERSON, Actor, acting, answers
from services.ledger.work.checklists import Checklist, folded
from services.ledger.work.tables import Item, Plan
from services.ledger.work.wording import one_line
from shared.contracts import task_board as contract
from shared.contracts.base import Call
from shared.contracts.sessions import One
from shared.contracts.task_board import MAX_IMPORT_ITEMS, MAX_NOTES, ItemView
from shared.errors import NotFound, TooLarge
from shared.secrets import digest
from shared.team import Member
from shared.topic import Topic

topic = Topic[Ledger]()

CLOSED = ("done", "dropped")
MARKS = {"todo": " ", "doing": "~", "blocked": "!", "done": "x", "dropped": "-"}
_IS_CLOSED = col(Item.status).in_(CLOSED)
_BOARD_ORDER = sa.case((_IS_CLOSED, 1), else_=0), col(Item.due).is_(None), col(Item.due), col(Item.seq)
_BLANK: dict[str, Any] = {"status": "todo", "owner": "", "project": "", "group": "", "links": [], "notes": ""}
_RECORDED = ItemView.model_fields.keys() & Item.model_fields.keys()


def _view(actor: Actor, item: Item) -> ItemView:
    owner_name = actor.name_of(item.owner) if item.owner else "person"
    return ItemView(**{name: getattr(item, name) for name in _RECORDED}, owner_name=owner_name)


def _named(actor: Actor, item_id: str) -> Item:
    if item := actor.tx.find(Item, item_id):
        return item
    raise NotFound(f"The task board has no item {item_id!r}; `backline task list --all` shows them.")


def _projects(actor: Actor) -> dict[str, str]:
    """Each known project's name, by the slug of anything that names it. A project is called after its folder."""
    used = select(Item.project).union(select(Plan.project))
    known = {plans.slug(name): name for name in sorted(filter(None, actor.tx.execute(used).scalars()))}
    folders = {}
    for member in actor.tx.all(select(Member).order_by(Member.name_key)):
        folder = PurePosixPath(member.dir).name
        folders[plans.slug(folder)] = folder
        known |= {plans.slug(name): folder for name in (member.id, member.name, member.repo or "", member.dir)}
    known |= folders  # Over an agent elsewhere that has the same name.
    known.pop("", None)
    return known


def _given(actor: Actor, request: contract.Filed) -> dict[str, Any]:
    """A request's fields as they are stored. An empty one is cleared."""
    given = {name: value for name, value in request if value is not None and name in Item.model_fields}
    if given.get("owner") and (holder := actor.holder_named(given["owner"])):
        given["owner"] = "" if holder == PERSON else holder
    if project := given.get("project"):
        given["project"] = _projects(actor).get(plans.slug(project), project)
    if "due" in given:
        given["due"] = dates.read(given["due"], date.today()).isoformat() if given["due"] else None
    if "plan_id" in given:
        given["plan_id"] = plans.named(actor.tx, given["plan_id"]).id if given["plan_id"] else None
    return given


def _add(actor: Actor, fields: dict[str, Any]) -> ItemView:
    stamp = {"at": actor.now, "updated": actor.now, "by": actor.name_of(actor.holder)}
    return _view(actor, rows.append(actor.tx, Item, **_BLANK | fields | stamp))


@answers(topic, contract.ADD_ITEM)
def add_item(actor: Actor, request: contract.AddItem) -> ItemView:
    return _add(actor, _given(actor, request))


@answers(topic, contract.GET_ITEM)
def get_item(actor: Actor, request: One) -> ItemView:
    return _view(actor, _named(actor, request.id))


@answers(topic, contract.UPDATE_ITEM)
def update_item(actor: Actor, request: contract.UpdateItem) -> ItemView:
    item, given = _named(actor, request.id), _given(actor, request)
    notes = "\n".join(filter(None, [given.get("notes", item.notes), request.notes_append]))
    if len(notes) > MAX_NOTES:
        raise TooLarge(f"An item's notes hold {MAX_NOTES:,} characters; replace them with shorter ones.")
    actor.tx.update(Item, item.id, **given | {"notes": notes, "updated": actor.now, "by": actor.name_of(actor.holder)})
    return _view(actor, actor.tx.get(Item, item.id))


@answers(topic, contract.REMOVE_ITEM)
def remove_item(actor: Actor, request: One) -> ItemView:
    item = _named(actor, request.id)
    actor.tx.delete(Item, item.id)
    return _view(actor, item)


@answers(topic, contract.LIST_ITEMS)
def list_items(actor: Actor, request: contract.ListItems) -> contract.Items:
    wanted, start = _given(actor, request), request.position() or 0
    if request.project:  # Items filed before its agent existed have the name as it was typed.
        known, filed = _projects(actor), actor.tx.execute(select(Item.project).distinct()).scalars()
        wanted["project"] = [name for name in filed if known.get(plans.slug(name), name) == wanted["project"]]
    if request.group:
        groups = actor.tx.execute(select(Item.group).distinct()).scalars()
        wanted["group"] = [group for group in groups if folded(group) == folded(request.group)]
    query = select(Item) if request.all or request.status else select(Item).where(~_IS_CLOSED)
    for name, value in wanted.items():
        query = query.where(getattr(Item, name).in_(value if isinstance(value, list) else [value]))
    found = actor.tx.all(query.order_by(*_BOARD_ORDER).offset(min(start, 2**30)).limit(request.limit + 1))
    items = [_view(actor, item) for item in found[: request.limit]]
    more = str(start + request.limit) if len(found) > request.limit else None
    return contract.Items(items=items, next=more, text="\n".join(map(_line, items)) or "Nothing on the board matches.")


def _line(item: ItemView) -> str:
    facts = (item.id, item.owner_name, item.project, item.group, item.due and f"due {item.due}")
    return f"- [{MARKS[item.status]}] {one_line(item.title, 500)} ({', '.join(map(str, filter(None, facts)))})"


@topic.handles(contract.IMPORT_ITEMS)
async def import_items(ledger: Ledger, request: contract.ImportItems, call: Call) -> contract.Imported:
    checklist = await asyncio.to_thread(Checklist, request.markdown, date.today(), request.date_order)
    if len(checklist.entries) > MAX_IMPORT_ITEMS:
        raise TooLarge(f"That list has more than {MAX_IMPORT_ITEMS:,} items; import it in parts.")

    def add_new(actor: Actor) -> contract.Imported:
        given, projects, added = _given(actor, request), _projects(actor), []
        known = actor.tx.execute(select(Item.origin, Item.project, Item.group, Item.title)).all()
        origins = {origin for origin, *_ in known}
        by_hand = Counter(tuple(map(folded, where)) for origin, *where in known if not origin)
        for entry in checklist.entries:
            named = (projects.get(plans.slug(each)) for each in reversed(entry.headings))
            project = next(filter(None, named), given.get("project", ""))
            fields = {"project": project, "group": entry.headings[-1] if entry.headings else "", "title": entry.title}
            # Not the project that a heading names, which may become known between two imports.
            origin = digest(plans.slug(request.project or "") + entry.place)
            if origin in origins:
                continue
            if by_hand[twin := tuple(map(folded, fields.values()))]:
                by_hand[twin] -= 1
                continue
            more = {"status": entry.status, "due": entry.due and entry.due.isoformat(), "notes": "\n".join(entry.notes)}
            added.append(_add(actor, given | fields | more | {"origin": origin}))
        already = len(checklist.entries) - len(added)
        return actor.with_notices(contract.Imported(added=added, already_there=already, skipped=checklist.skipped))

    return await acting(ledger, call, add_new)
