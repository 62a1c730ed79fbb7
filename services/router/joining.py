"""Letting a machine in as a host, and shutting it out again."""

import re
import time

from sqlmodel import select

from services.router import launches, outcomes
from services.router.context import Router
from services.router.hosts import find_host, named_host
from services.router.naming import NAME
from services.router.queue import BY_ID
from services.router.tables import Agent, Host
from shared import credentials
from shared.config import COMPOSE_HOST, NATS_PORT
from shared.contracts import hosts as contract
from shared.contracts.base import Call, Nothing
from shared.contracts.terminal import Ended, Settled
from shared.credentials import Credential, needs_tls, password_of
from shared.database import Transaction
from shared.errors import Conflict, Invalid, SignInNeeded
from shared.ids import new_id
from shared.topic import Topic

topic = Topic[Router]()

INVITE_SECONDS = 3600
REVOKED = "Its host was revoked."
_ADDRESS = re.compile(r"(?:(?:nats|tls)://)?(?P<host>[a-z0-9][a-z0-9._-]*|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?/?")


def _url(address: str) -> str:
    found = _ADDRESS.fullmatch(address.strip().lower())
    if not found or not 0 < (port := int(found["port"] or NATS_PORT)) < 65536:
        raise Invalid(f"{address!r} is not an address; write it like desk.example:{NATS_PORT}.")
    return f"nats://{found['host']}:{port}"


def _token_and_authority(router: Router) -> tuple[str, str | None]:
    own = credentials.of_the_hub(router.config)
    if own.password:
        return own.password, own.authority
    raise Conflict("Hosts can join only a NATS that Backline runs; start one with `backline up --only nats`.")


@topic.handles(contract.ADD_HOST)
async def add_host(router: Router, request: contract.AddHost, call: Call) -> contract.Invite:
    token, authority = _token_and_authority(router)
    urls, invite_id = list(map(_url, request.addresses)), new_id()
    if not NAME.fullmatch(request.name):
        raise Invalid(f"{request.name!r} cannot be a host's name; use letters, digits, `.`, `_` and `-`.")
    if needs_tls(urls) and not authority:
        raise Conflict(
            "NATS listens on loopback alone, where no other machine reaches it. "
            "Start the hub again with BACKLINE_NATS_BIND=0.0.0.0, which also turns on TLS."
        )

    def invite(tx: Transaction) -> str:
        host = find_host(tx, request.name)
        if host and not host.joins:
            raise Conflict(f"{host.name} is one of the hub's own machines; choose another name.")
        if host and host.serial:
            raise Conflict(f"{host.name} has joined; to replace it, first run `backline host revoke {host.name}`.")
        if not host:
            tx.insert(Host, id=(host_id := new_id()), name=request.name, started_at=0, joins=True)
            host = tx.get(Host, host_id)
        tx.update(Host, host.id, invite_id=invite_id, invited_at=time.time())
        return host.name

    name = await router.database.run(invite)
    await _announce(router)
    credential = Credential(urls, invite_id, password_of(token, invite_id), authority)
    return contract.Invite(name=name, invite=credential.encode(), expires_in=INVITE_SECONDS)


@topic.handles(contract.JOIN)
async def join(router: Router, request: Nothing, call: Call) -> contract.Joined:
    (token, _), serial = _token_and_authority(router), new_id()

    def admit(tx: Transaction) -> Host:
        host = tx.first(select(Host).where(Host.invite_id == (call.host_id or "")))
        if not host or time.time() > (host.invited_at or 0) + INVITE_SECONDS:
            raise SignInNeeded("That invite has been used or has expired; make another with `backline host add`.")
        tx.update(Host, host.id, serial=serial, invite_id=None, invited_at=None)
        return host

    host = await router.database.run(admit)
    # Later, since NATS drops the invite's connection when it hears, and this answer goes over it.
    router.spawn(_announce(router))
    return contract.Joined(name=host.name, host_id=host.id, password=password_of(token, host.id, serial))


@topic.handles(contract.REVOKE_HOST)
async def revoke_host(router: Router, request: contract.OneHost, call: Call) -> contract.Revoked:
    def revoke(tx: Transaction) -> contract.Revoked:
        host = named_host(tx, request.name)
        if not host.joins:
            how = "docker compose stop terminal" if host.id == COMPOSE_HOST else "backline down"
            raise Conflict(f"{host.name} did not join by an invite; it is part of the hub. Stop it with `{how}`.")
        agents = tx.all(select(Agent).where(Agent.host_id == host.id))
        for agent in agents:
            _give_up_on(router, tx, agent)
        if agents:
            tx.update(Host, host.id, serial=None, invite_id=None, invited_at=None)
        else:
            tx.delete(Host, host.id)
        return contract.Revoked(name=host.name, agents=sorted(agent.name for agent in agents))

    revoked = await router.database.run(revoke)
    await _announce(router)
    await router.outbox.drained("gateway", "notify")
    return revoked


def _give_up_on(router: Router, tx: Transaction, agent: Agent) -> None:
    now = time.time()
    if agent.offered_id and (offered := tx.first(BY_ID, id=agent.offered_id)):
        unknown = Settled(
            agent_id=agent.id, message_id=offered.id, attempt=offered.attempt, outcome="uncertain", steps=[], at=now,
            detail="Its host was revoked while it held the message.",
        )  # fmt: skip
        outcomes.settled(router, tx, unknown)
    if agent.launch_id:
        ended = Ended(launch_id=agent.launch_id, agent_id=agent.id, asked=True, detail=REVOKED, at=now)
        launches.ended(router, tx, ended)


@topic.handles(contract.ADMISSIONS)
async def admissions(router: Router, request: Nothing, call: Call) -> contract.Admissions:
    hosts = await router.database.run(lambda tx: tx.all(select(Host)))
    return contract.Admissions(
        serials={host.id: host.serial for host in hosts if host.serial},
        invites=sorted(host.invite_id for host in hosts if host.invite_id),
    )


async def _announce(router: Router) -> None:
    await router.bus.nats.publish(contract.ADMISSIONS_CHANGED)
