"""When the person is alerted: they are needed, their work is settled, or something was scheduled.

Everything else alerts nobody. `decide` is given what happened and what it remembered, and has no other input.
"""

import re
from dataclasses import dataclass, replace
from typing import Literal

from shared.contracts.notify import NoteReason, NotifySettings

CLASSIFIED_CHARACTERS = 2048
# Outside a turn, as for an agent that only has an inbox, this stands in for "once a turn".
NOTE_SECONDS = 60
# A death this soon after a turn broke off is what broke it.
SAME_END_SECONDS = 5
_LIMIT = re.compile(
    r"(?i)(usage|rate|spend(ing)?)[ _-]?limit|limit (reached|exceeded)|hit your [\w -]{0,20}limit|quota|\b429\b"
    r"|too many requests|resource.exhausted|credit balance|out of (credits|extra usage)"
)

Starter = Literal["person", "routine", "other"]
Ending = Literal["completed", "failed", "interrupted", "cut_off"]
"""`interrupted` is a stop that was asked for, or the agent's own end, which is told as a `Trouble`."""


@dataclass(frozen=True)
class Began:
    by: Starter


@dataclass(frozen=True)
class Ended:
    state: Ending
    text: str
    by_person: bool
    message_id: str | None = None
    more_to_come: int = 0
    """Queued messages, and helpers that are still to report."""
    open_asks: int = 0


@dataclass(frozen=True)
class AskOpened:
    text: str


@dataclass(frozen=True)
class LastAskClosed:
    pass


@dataclass(frozen=True)
class Trouble:
    kind: str
    text: str


@dataclass(frozen=True)
class Note:
    reason: NoteReason
    text: str


@dataclass(frozen=True)
class ReminderDue:
    text: str


@dataclass(frozen=True)
class Merged:
    text: str
    by_person: bool


Happening = Began | Ended | AskOpened | LastAskClosed | Trouble | Note | ReminderDue | Merged


@dataclass(frozen=True)
class Memory:
    """Of one agent."""

    turn: Starter | None = None
    """Who started the turn that is running."""
    unsettled: bool = False
    """The person's newest message has had no alert."""
    given_at: float = 0
    reply: str | None = None
    """That of a finished turn, whose alert waits only for an ask to close."""
    reply_to: str | None = None
    needs_noted_at: float | None = None
    scheduled_noted: bool = False
    at_limit: bool = False
    broke_off_at: float | None = None


@dataclass(frozen=True)
class Alarm:
    kind: str
    text: str
    state: str
    reason: str = ""
    message_id: str | None = None
    for_person: bool = True
    """False if only the webhook hears of it."""


@dataclass(frozen=True)
class Decision:
    memory: Memory
    alarms: tuple[Alarm, ...] = ()
    refusal: str | None = None


def decide(happening: Happening, memory: Memory, wanted: NotifySettings, now: float) -> Decision:
    state = "running" if memory.turn else "idle"
    match happening:
        case Began(by):
            memory = replace(_between_turns(memory), turn=by)
            return Decision(replace(memory, unsettled=True, given_at=now) if by == "person" else memory)
        case Ended():
            # An end is told again once what it waited for has gone, and `notify.all` has had it already.
            if happening.state == "completed" and not memory.turn and wanted.notify_all:
                return Decision(replace(memory, unsettled=False))
            return _ended(happening, _between_turns(memory), wanted, now)
        case AskOpened(text):
            return Decision(memory, _if(wanted.notify_needs, Alarm("ask", text, state)))
        case LastAskClosed():
            if memory.reply is None or not memory.unsettled:
                return Decision(memory)
            alarm = Alarm("done", memory.reply, "completed", message_id=memory.reply_to)
            return Decision(replace(memory, unsettled=False, reply=None), _if(wanted.notify_settled, alarm))
        case Trouble(kind, text):
            alarms = _if(wanted.notify_needs, Alarm(kind, text, state))
            if kind != "dead_agent":
                return Decision(memory, alarms)
            just_broke = memory.broke_off_at is not None and abs(now - memory.broke_off_at) <= SAME_END_SECONDS
            cut_off = Alarm("fail", text, "interrupted", "interrupted", for_person=False)
            return Decision(
                Memory(), _if(wanted.notify_settled and (just_broke or bool(memory.turn)), cut_off) + alarms
            )
        case Note():
            return _noted(happening, memory, wanted, now, Alarm("note", happening.text, state))
        case Merged(text, by_person):
            memory = replace(memory, unsettled=memory.unsettled and not by_person)
            return Decision(memory, _if(by_person and wanted.notify_settled, Alarm("merged", text, state)))
        case ReminderDue(text):
            return Decision(memory, _if(wanted.notify_reminders, Alarm("reminder", text, state)))


def _between_turns(memory: Memory) -> Memory:
    return Memory(unsettled=memory.unsettled, given_at=memory.given_at, at_limit=memory.at_limit)


def _if(condition: bool, alarm: Alarm) -> tuple[Alarm, ...]:
    return (alarm,) if condition else ()


def _ended(ended: Ended, memory: Memory, wanted: NotifySettings, now: float) -> Decision:
    if ended.state == "interrupted":
        return Decision(replace(memory, unsettled=False, broke_off_at=now))
    if ended.state != "completed":
        return _failed(ended, memory, wanted)
    finished = memory.unsettled and not ended.more_to_come
    settles = finished and not ended.open_asks
    memory = replace(memory, unsettled=memory.unsettled and not settles, at_limit=False)
    if finished and not settles and not wanted.notify_all:
        memory = replace(memory, reply=ended.text, reply_to=ended.message_id)
    alarm = Alarm("done", ended.text, "completed", message_id=ended.message_id)
    return Decision(memory, _if(wanted.notify_all or (settles and wanted.notify_settled), alarm))


def _failed(ended: Ended, memory: Memory, wanted: NotifySettings) -> Decision:
    at_limit = bool(_LIMIT.search(ended.text[:CLASSIFIED_CHARACTERS]))
    theirs = ended.by_person and memory.unsettled
    # A limit stops all of an agent's work, whoever gave it. Running into it again is no news.
    needed = at_limit and (theirs or not memory.at_limit)
    loud = wanted.notify_all or (theirs and wanted.notify_settled) or (needed and wanted.notify_needs)
    text, reason = ended.text.strip() or "Failed", "limit" if at_limit else "error"
    alarm = Alarm("fail", text, "failed", reason, ended.message_id, for_person=loud)
    if ended.state == "cut_off":
        alarm = replace(alarm, state="interrupted", reason="interrupted")
    memory = replace(memory, unsettled=memory.unsettled and not theirs, at_limit=at_limit)
    return Decision(memory, _if(loud or wanted.notify_settled, alarm))


def _noted(note: Note, memory: Memory, wanted: NotifySettings, now: float, alarm: Alarm) -> Decision:
    def refused(why: str) -> Decision:
        return Decision(memory, refusal=f"Nothing was sent: {why}")

    if note.reason == "needs_you":
        if memory.needs_noted_at is not None and memory.turn:
            return refused("`needs_you` can be used once a turn, and has been. Put the rest in your reply.")
        if memory.needs_noted_at is not None and abs(now - memory.needs_noted_at) < NOTE_SECONDS:
            return refused("outside a turn, `needs_you` can be used once a minute. Wait for the owner.")
        return Decision(replace(memory, needs_noted_at=now), _if(wanted.notify_needs, alarm))
    if note.reason == "done":
        if not memory.unsettled:
            return refused("`done` is for work that the owner gave you, once for each message. Use `backline report`.")
        return Decision(replace(memory, unsettled=False), _if(wanted.notify_settled, alarm))
    if memory.turn != "routine":
        return refused(f"`{note.reason}` is only for a turn that a routine started. Put it in your reply.")
    if memory.scheduled_noted:
        return refused("a turn can send one reminder or digest, and this one has. Keep the rest for the next.")
    return Decision(replace(memory, scheduled_noted=True), _if(wanted.notify_reminders, alarm))
