"""What the person wants always done, or never. The gateway and each host keep a copy, to enforce it by themselves."""

import re
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints
from pydantic_core import PydanticCustomError

from shared.contracts.agents import Name
from shared.contracts.base import Event, Model, Nothing, Operation, Page, Request
from shared.contracts.memory import plain
from shared.contracts.messages import MessageId
from shared.contracts.threads import as_typed
from shared.words import spaced

GUIDANCE_CHANGED = "broadcast.guidance"
GATE_CHANGED = "broadcast.gate"
ENFORCING_RUNTIMES = ("claude", "codex", "gemini", "opencode")

# What follows one of these was put into a message by the hub or a CLI, and may quote anyone.
_QUOTED = re.compile(r"<references|<handover|\[via:|--- Content from referenced files")
# A quotation, as Telegram's replies bring, and a thread's name, which an agent may have chosen.
_BORROWED = re.compile(r"(?m)^ *> .*|(?<!\S)>\S+")


def _one_line(text: object) -> object:
    return " ".join(str(plain(text)).split()) if isinstance(text, str) else text


def _patterns(given: object) -> object:
    names = re.findall(r"[^\s,]+", " ".join(map(str, given)) if isinstance(given, list) else str(given))
    if wrong := next((name for name in names if not re.fullmatch(r"[\w.:-]{0,100}\*?", name, re.ASCII)), None):
        message = "{name} is not a tool's name or a prefix ending in *. A rule covers a whole tool, such as Bash"
        raise PydanticCustomError("pattern", message, {"name": repr(wrong[:40])})
    return list(dict.fromkeys(names))


def _sayable(word: str) -> str:
    if word and not spaced(word).strip():
        raise PydanticCustomError("word", "it needs a letter or a digit")
    return word


Line = Annotated[str, BeforeValidator(_one_line)]


class SetRule(Request):
    """What is left out stays as it is. An empty string or list clears a field."""

    id: Annotated[MessageId | None, Field(description="Left out: a new rule.")] = None
    text: Annotated[Line, StringConstraints(min_length=1, max_length=1000)] | None = None
    agent: Annotated[Line | None, Field(max_length=200, description="Empty: every agent.")] = None
    project: Annotated[Line | None, Field(max_length=4096, description="A name or a full path. Empty: all.")] = None
    tools: Annotated[list[str], Field(max_length=30), BeforeValidator(_patterns)] | None = None
    enforce: Annotated[bool | None, Field(description="Refuse those tools.")] = None
    word: Annotated[Line, StringConstraints(max_length=60), AfterValidator(_sayable)] | None = None
    inherit: Annotated[bool | None, Field(description="If enforced, it binds what its agents launch too.")] = None
    on: bool | None = None


class OneRule(Request):
    id: MessageId


class ListRules(Request):
    agent: Annotated[Name | None, Field(description="Only those that apply to this agent.")] = None


class RuleView(Model):
    id: str
    text: str
    agent: str | None
    project: str | None
    tools: list[str]
    enforce: bool
    word: Annotated[str | None, Field(description="It is never shown to an agent.")]
    inherit: bool
    on: bool
    at: datetime
    not_enforced_for: Annotated[list[str], Field(description="Agents whose CLI's own tools it cannot refuse.")]


class Standing(Model):
    """A rule that is on."""

    id: str
    text: str
    agent_ids: list[str] | None
    """None for every agent."""
    refuses: list[str]
    word: str

    def binds(self, agent_id: str) -> bool:
        return self.agent_ids is None or agent_id in self.agent_ids

    def pattern(self, other_names: Iterable[str] = ()) -> str:
        """Matches the tools that it refuses, in Python and in Perl."""
        names = "|".join(re.escape(name).replace(r"\*", ".*") for name in (*self.refuses, *other_names))
        return f"(?i)^(?:mcp__.+?__|mcp_[^_]+_)?(?:{names})$"

    def names(self, tool: str) -> bool:
        return bool(re.match(self.pattern(), tool))

    @property
    def refusal(self) -> str:
        way = "The owner can unlock it in their next message" if self.word else "Only the owner can change it"
        return f"Standing rule {self.id} refuses this tool: «{self.text}» {way}; do not look for another way."


def rules_block(rules: Iterable[Standing], unlocked: Iterable[str] = ()) -> str:
    def line(rule: Standing) -> str:
        state = "the owner has unlocked for this turn" if rule.word in unlocked else "refuses"
        return f"- {rule.text}" + (f" ({state}: {', '.join(rule.refuses)})" if rule.refuses else "")

    lines = "\n".join(map(line, rules))
    return lines and f"<rules>\nThe owner's standing rules:\n{lines}\n</rules>"


def words_said(words: Iterable[str], message: str) -> list[str]:
    """Those that stand in it as whole words."""
    own = spaced(_BORROWED.sub(" ", _QUOTED.split(as_typed(message), 1)[0]))
    return [word for word in words if spaced(word) in own]


class Guidance(Model):
    rules: list[Standing] = Field(default_factory=list)
    remembering: list[str] = Field(default_factory=list)
    """The ids of the agents that have any memory."""


class RulesChanged(Event):
    consumer = "gateway"
    enforced: list[Standing]


class AskUnlocked(Request):
    agent_id: str
    words: list[str]


class AskWhoSaid(AskUnlocked):
    message_id: str | None
    """None for its latest message."""


class Unlocked(Model):
    words: list[str]


SET_RULE = Operation("set_rule", "bots", SetRule, RuleView, "Add or change a standing rule.", route="POST /api/rules")
DROP_RULE = Operation("drop_rule", "bots", OneRule, RuleView, "Remove a standing rule.", route="DELETE /api/rules/{id}")
LIST_RULES = Operation(
    "list_rules", "bots", ListRules, Page[RuleView], "List the standing rules. An agent sees those that apply to it.",
    route="GET /api/rules", callers="agents",
)  # fmt: skip
FETCH_GUIDANCE = Operation("fetch_guidance", "bots", Nothing, Guidance, "The rules, and who has a memory.", timeout=2)
RENEW_GUIDANCE = Operation("renew_guidance", "terminal", Nothing, Nothing, "Fetch the guidance now.", timeout=2)
UNLOCKED = Operation("unlocked", "bots", AskUnlocked, Unlocked, "Which of these words hold for an agent now.")
UNLOCKED_IN_TURN = Operation(
    "unlocked_in_turn", "terminal", AskUnlocked, Unlocked, "Which of them its hooks last heard from the person.",
    timeout=3,
)  # fmt: skip
OWNER_SAID = Operation(
    "owner_said", "router", AskWhoSaid, Unlocked, "Which of them a message holds, if the person sent it.", timeout=2
)
