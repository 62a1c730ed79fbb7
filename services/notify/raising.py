"""Every alert starts here: the policy is asked, and what it decides is stored in the same transaction."""

import json
import re
from dataclasses import asdict, dataclass

from services.notify import channels, desks, notices, policy, storms, told
from services.notify.context import Notify
from services.notify.policy import Alarm, Happening, Memory
from services.notify.tables import Episode, Notice
from shared.database import Transaction
from shared.errors import Conflict
from shared.ids import new_id
from shared.redaction import secret_pattern
from shared.team import Member


@dataclass(frozen=True)
class Cause:
    """An ask or an alert stands until the person deals with it."""

    ask_id: str | None = None
    alert_key: str | None = None
    key: str | None = None
    """The topic that it is told under, if not the usual one."""
    never_held: bool = False


_NO_CAUSE = Cause()


def memory_of(tx: Transaction, agent_id: str) -> Memory:
    episode = tx.find(Episode, agent_id)
    return Memory(**json.loads(episode.memory)) if episode else Memory()


def consider(
    notify: Notify, tx: Transaction, agent_id: str, happening: Happening, at: float, cause: Cause = _NO_CAUSE
) -> list[Notice]:
    memory = memory_of(tx, agent_id)
    decision = policy.decide(happening, memory, notify.settings, at)
    if decision.refusal:
        raise Conflict(decision.refusal)
    if decision.memory != memory:
        tx.put(Episode, agent_id, memory=json.dumps(asdict(decision.memory)))
    return [_raise(notify, tx, agent_id, alarm, cause) for alarm in decision.alarms]


def _raise(notify: Notify, tx: Transaction, agent_id: str, alarm: Alarm, cause: Cause) -> Notice:
    member = tx.find(Member, agent_id)
    name = member.name if member else notices.HUB
    notice = notices.store(
        tx,
        key=cause.key or _key(agent_id, alarm.kind),
        kind=alarm.kind,
        agent_id=agent_id or None,
        host_id=member.host_id if member else None,
        name=name,
        title=notices.title_of(name, alarm.kind, alarm.reason),
        text=notices.plain(re.sub(secret_pattern(notify.config), "***", alarm.text)),
        turn_state=alarm.state,
        reason=alarm.reason,
        message_id=alarm.message_id,
        state="new" if alarm.for_person else "quiet",
        ask_id=cause.ask_id,
        alert_key=cause.alert_key,
    )
    channels.post(notify, tx, notice, channels.FOR_PROGRAMS)
    if alarm.for_person:
        told.mark_alert(tx, notice)
        if member and member.launch_id and not cause.never_held:
            tx.after_commit(desks.hold_or_release, notify, notice)
        else:
            storms.release(notify, tx, notice)
    return notice


def _key(agent_id: str, kind: str) -> str:
    if kind in (*notices.SETTLES, "merged"):
        return f"turn-{agent_id}"
    return f"ask-{agent_id}" if kind == "ask" else f"{kind}-{new_id()}"
