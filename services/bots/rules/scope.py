"""Which agents a rule applies to."""

from collections.abc import Sequence
from functools import cached_property

from sqlmodel import col, select

from services.bots.personas.tables import Origin, makers_of
from services.bots.rules.tables import Rule
from shared.contracts.rules import Standing
from shared.database import Transaction
from shared.team import Member

OLDEST_FIRST = select(Rule).order_by(col(Rule.at), col(Rule.id))


class Scopes:
    def __init__(self, tx: Transaction) -> None:
        self._tx = tx

    @cached_property
    def members(self) -> dict[str, Member]:
        return {member.id: member for member in self._tx.all(select(Member).order_by(col(Member.name_key)))}

    @cached_property
    def _origins(self) -> dict[str, Origin]:
        return {origin.agent_id: origin for origin in self._tx.all(select(Origin))}

    @cached_property
    def _makers(self) -> dict[str, list[str]]:
        return {agent_id: makers_of(self._tx, agent_id) for agent_id in self._origins}

    def _works_in(self, agent_id: str, project: str) -> bool:
        member, origin = self.members.get(agent_id), self._origins.get(agent_id)
        folders = (member.dir if member else None, origin.checkout if origin else None)
        return any(f"{folder}/".startswith(f"{project.rstrip('/')}/") for folder in folders if folder)

    def agent_ids(self, rule: Rule) -> list[str] | None:
        """None for every agent, now and later."""
        if not (rule.agent_id or rule.project):
            return None
        named = [rule.agent_id] if rule.agent_id else [*self.members, *self._origins]
        bound = {each for each in named if not rule.project or self._works_in(each, rule.project)}
        if rule.enforce and rule.inherit:
            bound |= {agent_id for agent_id, makers in self._makers.items() if not bound.isdisjoint(makers)}
        return sorted(bound)

    def standing(self, rule: Rule) -> Standing:
        refuses, word = (rule.tools, rule.word) if rule.enforce else ([], "")
        text = rule.text if refuses or not rule.tools else f"{rule.text} (about: {', '.join(rule.tools)})"
        return Standing(id=rule.id, text=text, agent_ids=self.agent_ids(rule), refuses=refuses, word=word)


def standing_rules(tx: Transaction) -> Sequence[Standing]:
    return [*map(Scopes(tx).standing, tx.all(OLDEST_FIRST.where(col(Rule.on))))]
