"""How an agent's CLI is started, and which changes leave its conversation behind."""

from collections.abc import Mapping

from services.router.context import Router
from services.router.directory import options_of
from services.router.tables import Agent
from shared.contracts.agents import ChangeOptions, Options
from shared.contracts.terminal import CHECK_OPTIONS, CheckOptions
from shared.database import Transaction

# A CLI finds a conversation only where it was held.
PLACE = ("host_id", "dir", "runtime", "profile")


def given(request: ChangeOptions) -> dict[str, object]:
    return request.model_dump(include=set(ChangeOptions.model_fields), exclude_none=True)


async def checked(router: Router, agent: Agent, request: ChangeOptions, host_id: str, runtime: str | None) -> str:
    """The agent's options after this request, as JSON. One CLI's model and arguments mean nothing to another."""
    runtime = runtime or agent.runtime
    before = options_of(agent)
    kept = before if runtime == agent.runtime else Options(profile=before.profile)
    wanted = Options.model_validate({field: value for field, value in (dict(kept) | given(request)).items() if value})
    if wanted != Options() and (wanted, runtime, host_id) != (before, agent.runtime, agent.host_id):
        await router.bus.call(CHECK_OPTIONS, CheckOptions(runtime=runtime, options=wanted), host_id)
    return wanted.model_dump_json()


def changed_fields(agent: Agent, changes: Mapping[str, object]) -> set[str]:
    """Each option counts as a field."""
    before, after = options_of(agent), Options.model_validate_json(str(changes.get("options", agent.options)))
    changed = {field for field, value in changes.items() if getattr(agent, field) != value} - {"options"}
    return changed | {field for field, value in after if getattr(before, field) != value}


def update(tx: Transaction, agent: Agent, changes: Mapping[str, object]) -> Agent:
    moved = changed_fields(agent, changes).intersection(PLACE)
    tx.update(Agent, agent.id, **changes, conversation=None if moved else agent.conversation)
    if changes.get("inbox_only"):
        tx.update(Agent, agent.id, was_running=False, restart_after=None, restart_at=None)
    return tx.get(Agent, agent.id)
