"""The owner's standing rules."""

import time
from pathlib import PurePosixPath

import sqlalchemy as sa
from sqlmodel import col

from services.bots import guidance
from services.bots.context import Bots
from services.bots.rules.scope import OLDEST_FIRST, Scopes, standing_rules
from services.bots.rules.tables import Rule
from shared.contracts import rules as contract
from shared.contracts.base import Call, Page, Paged, moment
from shared.contracts.hub import Check
from shared.contracts.rules import ENFORCING_RUNTIMES, RuleView, rules_block
from shared.contracts.threads import LIST_PROJECTS
from shared.database import Transaction
from shared.errors import Invalid, NotFound, nearest
from shared.ids import new_id
from shared.team import Member
from shared.topic import Topic
from shared.whose import own_agent_id

topic = Topic[Bots]()

# With the memory block, it stays under the 10,000 characters that Claude Code takes from a hook.
MAX_BLOCK_CHARACTERS = 5000
_NEW: dict[str, object] = {
    "agent_id": None,
    "project": None,
    "tools": [],
    "enforce": False,
    "word": "",
    "inherit": True,
    "on": True,
}


def _has_a_pre_tool_hook(member: Member) -> bool:
    return member.runtime in ENFORCING_RUNTIMES and not member.inbox_only


def _view(scopes: Scopes, rule: Rule) -> RuleView:
    standing, named = scopes.standing(rule), scopes.members.get(rule.agent_id or "")
    bound = [member for member in scopes.members.values() if rule.on and rule.enforce and standing.binds(member.id)]
    return RuleView(
        **{name: getattr(rule, name) for name in ("id", "text", "project", "tools", "enforce", "inherit", "on")},
        agent=named.name if named else rule.agent_id,
        word=rule.word or None,
        at=moment(rule.at),
        not_enforced_for=[member.name for member in bound if not _has_a_pre_tool_hook(member)],
    )


def _known(tx: Transaction, rule_id: str) -> Rule:
    if rule := tx.find(Rule, rule_id):
        return rule
    raise NotFound(f"There is no rule {rule_id!r}; `backline rules list` shows them.")


async def _project_folder(bots: Bots, given: str) -> str:
    if given.startswith("/"):
        return str(PurePosixPath(given))
    projects = (await bots.bus.call(LIST_PROJECTS, Paged(limit=1000))).items
    for project in projects:
        if given.casefold() in (project.id, project.slug, project.name.casefold()):
            return project.dir
    close = ", ".join(nearest(given, [project.name for project in projects]))
    raise NotFound(f"There is no project {given!r}; give a folder's full path" + (close and f", or {close}") + ".")


def _check(tx: Transaction, rule: Rule) -> None:
    if rule.enforce and not rule.tools:
        raise Invalid("An enforced rule refuses tools; name them, as in --tool Bash.")
    if rule.word and not rule.enforce:
        raise Invalid("A word unlocks an enforced rule; add --enforce, or clear the word.")
    rules = standing_rules(tx)
    for agent_id in {"", *(agent_id for each in rules for agent_id in each.agent_ids or ())}:
        size = len(rules_block(each for each in rules if each.binds(agent_id)))
        if rule.on and size > MAX_BLOCK_CHARACTERS:
            raise Invalid(
                f"One agent's rules would come to {size:,} characters, and {MAX_BLOCK_CHARACTERS:,} fit in a turn. "
                "Shorten or remove one, or move it to `backline brief`."
            )


@topic.handles(contract.SET_RULE)
async def set_rule(bots: Bots, request: contract.SetRule, call: Call) -> RuleView:
    given = request.model_dump(exclude={"id", "agent"}, exclude_none=True)
    if request.agent is not None:
        given["agent_id"] = await own_agent_id(bots, request.agent, call) if request.agent else None
    if request.project is not None:
        given["project"] = await _project_folder(bots, request.project) if request.project else None
    if not (request.id or request.text):
        raise Invalid("A new rule needs its `text`.")

    def store(tx: Transaction) -> RuleView:
        if not (rule_id := request.id):
            tx.insert(Rule, id=(rule_id := new_id()), at=time.time(), **_NEW | given)
        elif _known(tx, rule_id) and given:
            tx.update(Rule, rule_id, **given)
        _check(tx, rule := tx.get(Rule, rule_id))
        guidance.rules_changed(bots, tx)
        return _view(Scopes(tx), rule)

    view = await bots.database.run(store)
    await guidance.publish(bots)
    return view


@topic.handles(contract.DROP_RULE)
async def drop_rule(bots: Bots, request: contract.OneRule, call: Call) -> RuleView:
    def drop(tx: Transaction) -> RuleView:
        view = _view(Scopes(tx), _known(tx, request.id))
        tx.delete(Rule, request.id)
        guidance.rules_changed(bots, tx)
        return view

    view = await bots.database.run(drop)
    await guidance.publish(bots)
    return view


@topic.handles(contract.LIST_RULES)
async def list_rules(bots: Bots, request: contract.ListRules, call: Call) -> Page[RuleView]:
    agent_id = await own_agent_id(bots, request.agent, call) if request.agent else call.agent_id

    def read(tx: Transaction) -> list[RuleView]:
        scopes = Scopes(tx)
        rules = tx.all(OLDEST_FIRST.where(col(Rule.on)) if call.agent_id else OLDEST_FIRST)
        return [_view(scopes, rule) for rule in rules if not agent_id or scopes.standing(rule).binds(agent_id)]

    views = await bots.database.run(read)
    return Page(items=[view.model_copy(update={"word": None}) for view in views] if call.agent_id else views)


@topic.handles(contract.UNLOCKED)
async def unlocked(bots: Bots, request: contract.AskUnlocked, call: Call) -> contract.Unlocked:
    """Only a hook knows of a prompt that was typed, and it knows of any before the turn's first tool."""
    member = await bots.database.run(lambda tx: tx.find(Member, request.agent_id))
    if member and member.launch_id and _has_a_pre_tool_hook(member):
        return await bots.bus.call(contract.UNLOCKED_IN_TURN, request, member.host_id)
    return await bots.bus.call(contract.OWNER_SAID, contract.AskWhoSaid(**dict(request), message_id=None))


def forget(bots: Bots, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if before and not after and tx.execute(sa.delete(Rule).where(col(Rule.agent_id) == before.id)).rowcount:
        guidance.rules_changed(bots, tx)
        tx.after_commit(lambda: bots.spawn(guidance.announce(bots)))


@topic.examines
async def examine(bots: Bots) -> list[Check]:
    rules = [rule for rule in (await list_rules(bots, contract.ListRules(), Call())).items if rule.on]
    loose = ", ".join(sorted({name for rule in rules for name in rule.not_enforced_for}))
    detail = f"{len(rules)} on, {sum(rule.enforce for rule in rules)} enforced"
    detail += loose and f"; on Backline's tools alone for {loose}"
    return [Check(name="rules", ok=True, detail=detail)] if rules else []
