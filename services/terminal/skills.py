"""What the router asks of this host's skills."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

from services.terminal.context import Terminal
from services.terminal.skill_links import Linker, receives
from services.terminal.skill_store import Store
from shared.contracts import skills as contract
from shared.contracts.base import Call
from shared.contracts.hub import Check
from shared.contracts.skills import SkillView
from shared.errors import Invalid
from shared.topic import Topic

topic = Topic[Terminal]()
T = TypeVar("T")

_one_at_a_time = threading.Lock()


async def _in_store(terminal: Terminal, work: Callable[[Store], T]) -> T:
    def locked() -> T:
        try:
            with _one_at_a_time:
                return work(Store(terminal.settings.skills_store))
        except OSError as error:
            raise Invalid(f"The skill store could not be used ({error}); check it, and skills.store.") from None

    await terminal.need_settings()
    return await asyncio.to_thread(locked)


@topic.handles(contract.LINK_SKILLS)
async def link(terminal: Terminal, request: contract.LinkSkills, call: Call) -> contract.Skills:
    def update(store: Store) -> contract.Skills:
        store.drop_byte_order_marks()
        skills = store.skills()
        problems = Linker(terminal.config.folder("terminal") / "skill-links.json").update(request, skills)
        for skill in skills:
            skill.agents = [agent.name for agent in request.agents if receives(agent, skill)]
        return contract.Skills(items=skills, store=str(store.folder), problems=problems)

    return await _in_store(terminal, update)


@topic.handles(contract.STORE_SKILL)
async def add(terminal: Terminal, request: contract.AddSkill, call: Call) -> SkillView:
    return await _in_store(terminal, lambda store: store.add(request.path, request.tags, request.replace))


@topic.handles(contract.RETAG_SKILL)
async def tag(terminal: Terminal, request: contract.TagSkill, call: Call) -> SkillView:
    return await _in_store(terminal, lambda store: store.tag(request.name, request.tags, request.remove))


@topic.handles(contract.DROP_SKILL)
async def remove(terminal: Terminal, request: contract.OneSkill, call: Call) -> SkillView:
    return await _in_store(terminal, lambda store: store.remove(request.name))


@topic.examines
async def checks(terminal: Terminal) -> list[Check]:
    try:
        broken = [skill for skill in await _in_store(terminal, Store.skills) if skill.problem]
    except Invalid as problem:
        return [Check(name="skills", ok=False, detail="not usable", fix=str(problem))]
    return [
        Check(name=f"skill {s.name}", ok=False, detail=f"skipped: {s.problem}", fix=f"Mend {s.path}.") for s in broken
    ]
