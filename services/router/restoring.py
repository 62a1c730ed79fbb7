"""What a backup's router database needs before a hub runs on it."""

import time

from sqlmodel import col, select, update

from services.router.directory import offline
from services.router.tables import WAITING, Agent, Host, Message
from shared import outbox
from shared.contracts.tokens import TokensRevoked
from shared.database import Transaction

HELD = "Restored from a backup, so it may have been delivered since."


def hold_waiting_messages(tx: Transaction) -> int:
    tx.execute(update(Agent).values(offered_id=None))
    messages = tx.all(select(Message).where(WAITING, Message.outcome == "stored"))
    for message in messages:
        steps = [*message.steps, (time.time(), "held", HELD)]
        tx.update(Message, message.seq, outcome="held", detail=HELD, steps=steps)
    return len(messages)


def adopt_hosts(tx: Transaction, host_id: str) -> list[str]:
    """Give this host the agents of the hub's last own one, and shut out those that joined, by name.

    One of those may have been revoked since the backup.
    """
    hosts = tx.all(select(Host).order_by(col(Host.started_at).desc()))
    own = [host.id for host in hosts if not host.joins]
    if own and host_id not in own:
        tx.execute(update(Host).where(col(Host.id) == own[0]).values(id=host_id))
        tx.execute(update(Agent).where(col(Agent.host_id) == own[0]).values(host_id=host_id))
    tx.execute(update(Host).values(serial=None, invite_id=None, invited_at=None))
    shut_out = offline("Its host has not joined since a restore.")
    for agent in tx.all(select(Agent).where(col(Agent.host_id).in_([host.id for host in hosts if host.joins]))):
        if agent.launch_id:
            outbox.store(tx, TokensRevoked(agent_id=agent.id, launch_id=agent.launch_id))
            gone = dict.fromkeys(["launch_id", "tmux_socket", "pane"])
            tx.update(Agent, agent.id, condition="offline", status=shut_out.model_dump_json(), **gone)
    return sorted(host.name for host in hosts if host.serial)
