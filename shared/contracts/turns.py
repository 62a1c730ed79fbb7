"""Messages that come from outside, and what came of a turn."""

from typing import Literal

from shared.contracts.base import Event, Model, Operation, Request
from shared.contracts.messages import Outcome
from shared.contracts.terminal import HostEvent

OWN_PROMPT = "<task-notification>"
"""Claude Code prompts itself like this when a background task ends, within a turn or after it."""
FAILED = "The turn failed: "
"""Opens a `no_reply` note that gives the error."""
STOPPED = "The turn was stopped, and has no reply."
CUT_OFF = "The turn broke off with no reply, and nobody had stopped it."
WORDLESS = "The turn ran to its end with no reply."


class MessageArrived(Event):
    consumer = "router"
    id: str
    """From `new_id`."""
    agent_id: str
    sender: str
    """`owner` for the person's own words. Otherwise it names the source, such as `hook:ID`."""
    key: str
    """A repeat of this sender and key is dropped."""
    via: str | None
    """The envelope's words, such as `telegram from:alice`. None, with the sender `hub`, is a notice."""
    text: str
    priority: bool = False
    expires_in: float | None = None
    in_turn: bool = False
    """Join the agent's running turn if its runtime allows that, and otherwise be queued."""


class MessageSettled(Event):
    """For a message that came by Telegram: it has left the queue, or is uncertain."""

    consumer = "sources"
    message_id: str
    agent_id: str
    outcome: Outcome
    detail: str


class TurnEnded(Event):
    """Notify hears of every turn, and sources of those that a Telegram message started."""

    consumer = "notify"
    agent_id: str
    message_id: str | None
    """None for a prompt that was typed."""
    by_person: bool
    via: str | None
    state: Literal["completed", "failed", "interrupted"]
    """`interrupted`: it ended with no reply and no error, as after Esc or when the agent ended."""
    cut_off: bool = False
    """It was interrupted, but nobody asked for that and its agent still runs."""
    text: str
    """Its reply, or why there is none."""
    waiting: int
    """How many messages are queued for the agent, not counting those that are held."""
    at: float


class TurnBegan(Event):
    consumer = "notify"
    agent_id: str
    message_id: str | None
    by_person: bool
    via: str | None = None
    at: float


class Edited(HostEvent):
    """A tool changed these files. The router passes it on to the ledger."""

    launch_id: str
    paths: list[str]
    """Full, with links resolved."""
    at: float


class ChangedSince(Request):
    dir: str
    since: float


class Changed(Model):
    changed: bool


CHANGED_SINCE = Operation("changed_since", "terminal", ChangedSince, Changed, "Whether a checkout has been worked on.")
