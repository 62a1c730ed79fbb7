"""What an agent is told when it starts: the hub's template, then everyone's, its tags' and its own."""

import re
from pathlib import Path

from pydantic import TypeAdapter, ValidationError
from sqlmodel import col, delete, select

from services.router.context import Router
from services.router.directory import named_agent, own_agent
from services.router.github.known import brief_paragraph
from services.router.sanitise import without_controls
from services.router.tables import Agent, Host, Template
from services.router.threads.preparing import with_its_role
from shared.contracts import brief as contract
from shared.contracts.agents import OneAgent, Tag
from shared.contracts.base import Call, Nothing, Page
from shared.contracts.brief import MAX_BRIEF, Brief, TemplateView
from shared.database import Transaction
from shared.errors import Invalid, TooLarge
from shared.topic import Topic

topic = Topic[Router]()

_TAG = TypeAdapter(Tag)
_DEFAULTS = {each: (Path(__file__).parent / "templates" / f"{each}.md").read_text("utf-8") for each in ("hub", "all")}


def brief_for(tx: Transaction, agent: Agent) -> Brief:
    facts = {"name": agent.name, "dir": agent.dir, "runtime": agent.runtime, "repo": agent.repo or "none"}
    facts |= {"host": tx.get(Host, agent.host_id).name, "tags": ", ".join(agent.tags) or "none"}
    keys = [*_DEFAULTS, *(f"tag:{tag}" for tag in agent.tags), f"agent:{agent.id}"]
    parts = [part for key in keys if (part := _view(tx, key)).text]
    # Anything else in braces stays as it is: a template may quote code.
    text = re.sub(r"\{\{ *(\w+) *\}\}", lambda found: facts.get(found[1].lower(), found[0]), _joined(parts))
    if len(text) > MAX_BRIEF:
        scopes = ", ".join(part.scope for part in parts)
        raise TooLarge(f"{agent.name}'s brief would be over {MAX_BRIEF:,} characters; shorten one of: {scopes}.")
    # After the check, so that connecting GitHub keeps no agent from starting.
    text = "\n\n".join(filter(None, [text, brief_paragraph(tx, agent)]))
    return Brief(text=text, scopes=[part.scope for part in parts])


def _joined(parts: list[TemplateView]) -> str:
    return "\n\n".join(part.text for part in parts)


def _key(tx: Transaction, scope: str, call: Call) -> str:
    """An agent's is kept by its id, so that it follows a rename."""
    kind, _, name = map(str.strip, scope.partition(":"))
    if kind.lower() in _DEFAULTS and not name:
        return kind.lower()
    if kind.lower() == "agent" and name:
        return f"agent:{named_agent(tx, name, call).id}"
    if kind.lower() == "tag" and name:
        try:
            return f"tag:{_TAG.validate_python(name)}"
        except ValidationError as error:
            raise Invalid(f"{name!r} cannot be a tag: {error.errors()[0]['msg']}.") from None
    raise Invalid(f"{scope!r} names no template; use hub, all, tag:TAG or agent:NAME.")


def _view(tx: Transaction, key: str) -> TemplateView:
    row, agent = tx.find(Template, key), key.startswith("agent:") and tx.find(Agent, key.removeprefix("agent:"))
    text = row.text if row else _DEFAULTS.get(key, "").strip()
    return TemplateView(scope=f"agent:{agent.name}" if agent else key, text=text, edited=bool(row))


@topic.handles(contract.LIST_TEMPLATES)
async def list_templates(router: Router, request: Nothing, call: Call) -> Page[TemplateView]:
    def read(tx: Transaction) -> list[TemplateView]:
        keys = tx.execute(select(Template.key).where(~_ORPHANED).order_by(Template.key)).scalars()
        return [_view(tx, key) for key in dict.fromkeys([*_DEFAULTS, *keys])]

    return Page(items=await router.database.run(read))


@topic.handles(contract.GET_TEMPLATE)
async def get_template(router: Router, request: contract.OneTemplate, call: Call) -> TemplateView:
    return await router.database.run(lambda tx: _view(tx, _key(tx, request.scope, call)))


@topic.handles(contract.SET_TEMPLATE)
async def set_template(router: Router, request: contract.SetTemplate, call: Call) -> TemplateView:
    def store(tx: Transaction) -> TemplateView:
        key = _key(tx, request.scope, call)
        default = _DEFAULTS.get(key, "").strip()
        if (text := default if request.text is None else without_controls(request.text).strip()) == default:
            tx.delete(Template, key)  # So that it follows later versions of the default.
        else:
            tx.put(Template, key, text=text)
        for agent in tx.all(select(Agent).where(~col(Agent.inbox_only))):
            brief_for(tx, agent)  # Refused now, rather than when that agent starts.
        return _view(tx, key)

    return await router.database.run(store)


@topic.handles(contract.PREVIEW_BRIEF)
async def preview(router: Router, request: OneAgent, call: Call) -> Brief:
    agent = await router.database.run(lambda tx: own_agent(tx, request.name, call))
    brief = await router.database.run(lambda tx: brief_for(tx, agent))
    return Brief(text=await with_its_role(router, agent, brief.text), scopes=brief.scopes)


_ORPHANED = col(Template.key).startswith("agent:") & col(Template.key).not_in(select("agent:" + col(Agent.id)))


@topic.prunes
def prune(tx: Transaction, before: float) -> int:
    return tx.execute(delete(Template).where(_ORPHANED)).rowcount
