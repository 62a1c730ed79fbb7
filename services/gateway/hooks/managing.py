"""Making, listing and revoking hooks."""

import time

from sqlmodel import col, delete, select

from services.gateway import exposure
from services.gateway.context import Gateway
from services.gateway.hooks import keys
from services.gateway.hooks.tables import Hook
from shared import secrets
from shared.contracts import hooks as contract
from shared.contracts.agents import INSPECT_AGENT, OneAgent
from shared.contracts.base import Call, Page, Paged, moment
from shared.contracts.hooks import CreatedHook, HookToken, HookView
from shared.contracts.hub import Check
from shared.database import Transaction
from shared.errors import NotFound
from shared.ids import new_id
from shared.team import Member
from shared.topic import Topic

topic = Topic[Gateway]()


def _view(tx: Transaction, hook: Hook, root: str) -> HookView:
    agent = tx.find(Member, hook.agent_id)
    return HookView(
        id=hook.id,
        name=hook.name,
        agent=agent.name if agent else hook.agent_id,
        url=f"{root}/hook/{hook.id}",
        has_token=bool(hook.token_serial),
        calls=hook.calls,
        created_at=moment(hook.created_at),
        called_at=moment(hook.called_at) if hook.called_at else None,
        tested_at=moment(hook.tested_at) if hook.tested_at else None,
    )


def _named(tx: Transaction, hook_id: str) -> Hook:
    if hook := tx.find(Hook, hook_id):
        return hook
    raise NotFound("There is no hook with that id; `backline hook list` shows them.")


@topic.handles(contract.CREATE_HOOK)
async def create(gateway: Gateway, request: contract.CreateHook, call: Call) -> CreatedHook:
    agent = await gateway.bus.call(INSPECT_AGENT, OneAgent(name=request.agent))
    hook_id, serial, root = new_id(), secrets.new_token(""), await exposure.url(gateway)
    fields = {"name": request.name or hook_id, "agent_id": agent.id, "calls": 0, "created_at": time.time()}
    made_with, secret = keys.derived(gateway, "check", serial), keys.derived(gateway, "secret", serial)

    def insert(tx: Transaction) -> HookView:
        tx.insert(Hook, id=hook_id, serial=serial, made_with=made_with, **fields)
        return _view(tx, tx.get(Hook, hook_id), root)

    return CreatedHook.model_validate(dict(await gateway.database.run(insert), agent=agent.name, secret=secret))


@topic.handles(contract.LIST_HOOKS)
async def list_hooks(gateway: Gateway, request: Paged, call: Call) -> Page[HookView]:
    query = select(Hook).where(Hook.id > (request.after or "")).order_by(Hook.id).limit(request.limit + 1)
    root = await exposure.url(gateway)
    views = await gateway.database.run(lambda tx: [_view(tx, hook, root) for hook in tx.all(query)])
    return Page(items=views[: request.limit], next=views[-2].id if len(views) > request.limit else None)


@topic.handles(contract.REVOKE_HOOK)
async def revoke(gateway: Gateway, request: contract.OneHook, call: Call) -> HookView:
    def remove(tx: Transaction) -> HookView:
        hook = _named(tx, request.id)
        tx.delete(Hook, hook.id)
        return _view(tx, hook, root)

    root = await exposure.url(gateway)
    return await gateway.database.run(remove)


@topic.handles(contract.HOOK_TOKEN)
async def token(gateway: Gateway, request: contract.ChangeToken, call: Call) -> HookToken:
    def change(tx: Transaction) -> Hook:
        hook = _named(tx, request.id)
        serial = {"show": hook.token_serial or fresh, "new": fresh, "off": None}[request.op]
        tx.update(Hook, hook.id, token_serial=serial)
        return tx.get(Hook, hook.id)

    fresh = secrets.new_token("")
    hook = await gateway.database.run(change)
    return HookToken(id=hook.id, url=f"{await exposure.url(gateway)}/hook/{hook.id}", token=keys.of(gateway, hook)[1])


def follow(gateway: Gateway, tx: Transaction, before: Member | None, after: Member | None) -> None:
    if before and not after:
        tx.execute(delete(Hook).where(col(Hook.agent_id) == before.id))


@topic.examines
async def checks(gateway: Gateway) -> list[Check]:
    hooks = await gateway.database.run(lambda tx: tx.all(select(Hook)))
    detail = "its secret ended when the owner's token changed"
    stale = [
        Check(name=f"hook {hook.id}", ok=False, detail=detail, fix=keys.MAKE_AGAIN)
        for hook in hooks
        if keys.is_stale(gateway, hook)
    ]
    return stale or [Check(name="hooks", ok=True, detail=f"{len(hooks)} made")] * bool(hooks)
