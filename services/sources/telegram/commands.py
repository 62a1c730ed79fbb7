"""The commands that only read or that start and stop. `/tell` is a message like any other."""

import unicodedata
from collections.abc import Awaitable, Callable
from functools import partial

from sqlmodel import select

from services.sources.telegram import asks, groups, posts, rendering
from services.sources.telegram.context import Telegram
from services.sources.telegram.said import Said
from shared.contracts.agents import LIST_AGENTS, START_AGENT, STOP_AGENT, AgentView, OneAgent, StartAgent
from shared.contracts.alerts import LIST_ALERTS
from shared.contracts.asks import LIST_ASKS, ListAsks
from shared.contracts.base import Paged
from shared.contracts.messages import LIST_MESSAGES, ListMessages
from shared.contracts.reports import LIST_UPDATES, ListUpdates
from shared.contracts.timeline import PEEK
from shared.database import Transaction
from shared.errors import Invalid, NotFound, nearest
from shared.team import Member
from shared.waits import WAITS

MENU = {
    "status": "What each agent is doing",
    "tell": "NAME TEXT: write to an agent",
    "start": "NAME [resume]: start an agent",
    "stop": "NAME: end its session",
    "peek": "NAME: read its screen",
    "queue": "[NAME]: what waits, and why",
    "asks": "What waits for your answer",
    "updates": "Each agent's latest report",
    "group": "In a group: move the agents there. Here: /group off",
    "help": "These commands",
}
HELP = "\n".join(
    [
        *(f"/{name} {meaning}" for name, meaning in MENU.items()),
        "\nA reply to an agent's message goes to that agent, as does whatever you write in its topic, where NAME can "
        "be left out. Photos, files and voice notes work too.",
        "👍 means delivered, and 😴 that it waits.",
    ]
)
MOST_QUEUED = 30
EVERY = 1000

Outcome = Callable[[Transaction], None]
"""What is stored in the transaction that marks the update as dealt with."""


def named(tx: Transaction, typed: str) -> Member:
    """A phone's keyboard capitalises, and people write `@app` or `app:`."""
    key = unicodedata.normalize("NFC", typed).casefold()
    for spelling in (key, key.removeprefix("@").rstrip(":,.")):
        if member := tx.first(select(Member).where(Member.name_key == spelling)):
            return member
    names = nearest(typed[:100], tx.execute(select(Member.name)).scalars())
    hint = f"The nearest: {', '.join(names)}." if names else "Run `backline agent start` in a project's folder."
    raise NotFound(f"There is no agent named “{typed[:100]}”. {hint}")


def _state(agent: AgentView) -> str:
    facts = [agent.reason, agent.waiting and f"{agent.waiting} waiting", agent.paused and "paused"]
    state = "inbox only" if agent.inbox_only else agent.state.replace("waiting_for_human", "needs you")
    return ", ".join([f"{agent.name}: {state}", *(str(fact) for fact in facts if fact)])


def _age(seconds: float) -> str:
    size, unit = next((each for each in ((86400, "d"), (3600, "h")) if seconds >= each[0]), (60, "min"))
    return f"{seconds // size:.0f} {unit} ago"


class Commands:
    def __init__(self, telegram: Telegram, said: Said, agent: Member | None) -> None:
        self._telegram, self._said, self._agent, self._call = telegram, said, agent, telegram.call
        self._words = said.command.rest.lower().split() if said.command else []
        self._place = posts.beside(said, agent.id if agent else None)

    async def obey(self, name: str) -> Outcome:
        if name not in MENU:
            raise Invalid(f"There is no command /{name}; /help lists them. To send it to an agent, use /tell.")
        command: Callable[[], Awaitable[Outcome]] = getattr(self, f"_{name}")
        return await command()

    def _note(self, text: str) -> Outcome:
        return lambda tx: posts.note(self._telegram, tx, self._place, text)

    def _quote(self, text: str) -> Outcome:
        return lambda tx: posts.say(self._telegram, tx, self._place, text, style=rendering.quoted)

    def _name(self) -> str:
        if not self._agent:
            raise Invalid("Name the agent after the command; /status lists them.")
        return self._agent.name

    async def _help(self) -> Outcome:
        return self._note(HELP)

    async def _tell(self) -> Outcome:
        raise Invalid("Give a name and the text, as in `/tell app run the tests`.")

    async def _status(self) -> Outcome:
        agents = await self._call(LIST_AGENTS, Paged(limit=EVERY))
        needs = [f"• {alert.text}" for alert in (await self._call(LIST_ALERTS, LIST_ALERTS.parse({}))).items]
        lines = [*map(_state, agents.items), *["\nNeeds you:"] * bool(needs), *needs]
        return self._note("\n".join(lines) or "There are no agents; run `backline agent start` in a project's folder.")

    async def _start(self) -> Outcome:
        if not self._agent:  # Telegram sends this when a chat is opened.
            return await self._help()
        if self._words[1:] not in ([], ["resume"]):
            raise Invalid("Use `/start NAME` or `/start NAME resume`; nothing was started.")
        started = await self._call(START_AGENT, StartAgent(name=self._name(), resume=bool(self._words[1:])))
        return self._note(f"{_state(started)}. {'It was running already' if started.already_running else 'Started'}.")

    async def _stop(self) -> Outcome:
        stopped = await self._call(STOP_AGENT, OneAgent(name=self._name()))
        return self._note(f"{stopped.name} is stopped. Messages wait until `/start {stopped.name}`.")

    async def _peek(self) -> Outcome:
        rows = (await self._call(PEEK, OneAgent(name=self._name()))).rows
        # A rule across a wide pane would fill several of a phone's lines.
        screen = "\n".join(row.rstrip() if row.strip("─━╌ ") else row.strip()[:30] for row in rows).strip("\n")
        text = "\n\n".join(filter(None, (block.strip("\n") for block in screen.split("\n\n"))))
        say = partial(posts.say, heading=self._name(), style=rendering.preformatted)
        return lambda tx: say(self._telegram, tx, self._place, text or "Its screen is empty.")

    async def _queue(self) -> Outcome:
        page = await self._call(
            LIST_MESSAGES, ListMessages(to=self._name() if self._agent else None, limit=MOST_QUEUED)
        )
        lines = [
            f"{each.to}, from {each.sender}: {each.preview}\n    {WAITS.get(each.condition or 'ready', each.condition)}"
            for each in page.items
        ]
        return self._quote("\n".join([*lines, *["… and more."] * bool(page.next)]) or "Nothing waits.")

    async def _asks(self) -> Outcome:
        found = (await self._call(LIST_ASKS, ListAsks())).items

        def show(tx: Transaction) -> None:
            for ask in found:
                place = posts.Place(named(tx, ask.agent).id, self._said.chat, self._said.thread)
                asks.show(self._telegram, tx, place, f"{ask.agent} asks", ask)

        return show if found else self._note("Nothing is being asked.")

    async def _updates(self) -> Outcome:
        updates = (await self._call(LIST_UPDATES, ListUpdates(limit=EVERY))).items
        blocks = []
        for update in updates:
            if report := update.report:
                fields = {"Goal": report.goal, "Done": report.done, "Blockers": report.blockers, "Next": report.next}
                lines = (f"{label}: {text}" for label, text in fields.items() if text)
                blocks.append("\n".join([f"{update.agent}, {_age(report.age_seconds)}", *lines]))
        silent = ", ".join(update.agent for update in updates if not update.report)
        return self._quote("\n\n".join([*blocks, *[f"No report: {silent}"] * bool(silent)]) or "There are no agents.")

    async def _group(self) -> Outcome:
        if self._words == ["off"]:
            return lambda tx: groups.leave(self._telegram, tx, "The group is no longer used.")
        if self._said.private or self._words:
            raise Invalid("Add the bot to a group and send /group there. `/group off` brings the agents back here.")
        rights = await (await self._telegram.api()).rights(self._said.chat)
        return lambda tx: groups.take_up(self._telegram, tx, self._said, *rights)
