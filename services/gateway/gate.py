"""Enforced rules on Backline's own tools, however they are called. The copy lets them hold while `bots` is away."""

from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING

import nats.errors
import sqlalchemy as sa
from sqlmodel import Field, select

from services.gateway.tables import GatewayTable
from shared.contracts.base import AnyOperation, Call
from shared.contracts.rules import GATE_CHANGED, UNLOCKED, AskUnlocked, RulesChanged, Standing
from shared.contracts.tools import TOOLS
from shared.database import Transaction
from shared.errors import NotAllowed
from shared.topic import Topic

if TYPE_CHECKING:
    from services.gateway.context import Gateway

topic = Topic["Gateway"]()


class Enforced(GatewayTable, table=True):
    id: str = Field(primary_key=True)
    rule: str


class Gate:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._by_operation: dict[str, list[Standing]] = {}

    def use(self, rules: list[Standing]) -> None:
        self._by_operation = defaultdict(list)
        for rule in rules:
            for tool, operation in TOOLS.items():
                if rule.names(f"mcp__backline__{tool}") or rule.names(f"mcp_backline_{tool}"):
                    self._by_operation[operation.name].append(rule)

    async def reload(self, _: object = None) -> None:
        rows = await self._gateway.database.run(lambda tx: tx.all(select(Enforced)))
        self.use([Standing.model_validate_json(row.rule) for row in rows])

    async def announce(self) -> None:
        """To other gateways, which share the table."""
        with suppress(nats.errors.Error):
            await self._gateway.bus.nats.publish(GATE_CHANGED)

    async def check(self, operation: AnyOperation, call: Call) -> None:
        if not (agent_id := call.agent_id) or operation.name not in self._by_operation:
            return
        rules = [rule for rule in self._by_operation[operation.name] if rule.binds(agent_id)]
        if rules and all(rule.word for rule in rules):
            asked = AskUnlocked(agent_id=agent_id, words=[rule.word for rule in rules])
            said = (await self._gateway.bus.call(UNLOCKED, asked)).words
            rules = [rule for rule in rules if rule.word not in said]
        if rules:
            raise NotAllowed(min(rules, key=lambda rule: bool(rule.word)).refusal)


@topic.consumes(RulesChanged)
def changed(gateway: "Gateway", tx: Transaction, event: RulesChanged) -> None:
    tx.execute(sa.delete(Enforced))
    for rule in event.enforced:
        tx.insert(Enforced, id=rule.id, rule=rule.model_dump_json())
    tx.after_commit(gateway.gate.use, event.enforced)
    tx.after_commit(lambda: gateway.spawn(gateway.gate.announce()))


@topic.at_start
async def start(gateway: "Gateway") -> None:
    await gateway.bus.nats.subscribe(GATE_CHANGED, cb=gateway.gate.reload)
    gateway.bus.after_connect += [gateway.gate.reload, gateway.gate.announce]
