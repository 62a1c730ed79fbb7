"""A host with a credential of its own may report on itself and its own agents, and on nothing else."""

from services.router.tables import Agent, Host
from shared.config import COMPOSE_HOST
from shared.contracts.base import Event
from shared.contracts.terminal import HostEvent, HostStarted
from shared.database import Transaction


def vetted(tx: Transaction, host_id: str, event: Event) -> Event | None:
    host = tx.find(Host, host_id)
    if host_id != COMPOSE_HOST and not (host and host.serial):
        return None  # NATS has not yet heard that it is shut out.
    if isinstance(event, HostStarted) and event.host_id == host_id:
        # The owner chooses a host by name, so a host does not choose its own.
        return event.model_copy(update={"name": host.name if host and host.joins else host_id})
    agent = tx.find(Agent, event.agent_id) if isinstance(event, HostEvent) else None
    return event if agent and agent.host_id == host_id else None
