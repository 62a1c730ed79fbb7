"""Rules and memory at each turn, and the two files by which `hook.pl` enforces rules with no help from the hub.

A launch's `rules` file has a line for each answer that the hook may have to give: its event, the pattern of the tools
that it is for, the word that lifts it, and the answer, with tabs between. The line with no pattern is for a prompt.
`unlocked` has a line for each word that the person has just said, and the hook removes it at every prompt.
An agent with no rules and no memory has neither file.
"""

import asyncio
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from services.terminal.context import Terminal
from services.terminal.pasting import opening_id
from services.terminal.recording import storable
from shared.contracts import rules as contract
from shared.contracts.base import Call, Nothing
from shared.contracts.memory import MEMORY_BLOCK, Prompted
from shared.contracts.rules import AskWhoSaid, Guidance, Standing, Unlocked, rules_block, words_said
from shared.errors import Problem
from shared.secrets import write_private
from shared.topic import Topic

if TYPE_CHECKING:
    from services.terminal.watcher import Watcher

topic = Topic[Terminal]()

SEARCHED_CHARACTERS = 2000
NO_SELF_PROMPTS = "Such a prompt could pass for the owner's, and unlock a standing rule. Use `routine_set` instead."
_ENVELOPE = re.compile(r"\A\s*\[via:[^\]]*\]( \(queued [^)]*\))?")


class HostCopy:
    """On disk too, so that a host that starts while the hub is away enforces what it last heard."""

    def __init__(self, terminal: Terminal) -> None:
        self.stale = asyncio.Event()
        self._terminal = terminal
        self._file = terminal.places.hook_script.with_name("guidance.json")
        self._renewing = asyncio.Lock()
        self.guidance = Guidance.model_validate_json(self._file.read_bytes()) if self._file.exists() else Guidance()

    async def renew(self) -> None:
        async with self._renewing:
            fetched = await self._terminal.bus.call(contract.FETCH_GUIDANCE, Nothing())
            if fetched != self.guidance:
                self.guidance = fetched
                for watcher in self._terminal.watchers.values():
                    watcher.hearing.guide.follow(fetched)
                await asyncio.to_thread(write_private, self._file, fetched.model_dump_json())

    async def keep_fresh(self) -> None:
        while await self.stale.wait():
            self.stale.clear()
            try:
                await self.renew()
            except (Problem, OSError):
                self.stale.set()
                await asyncio.sleep(0.25)


@cache
def host_copy(terminal: Terminal) -> HostCopy:
    return HostCopy(terminal)


class Guide:
    """One launch's."""

    def __init__(self, watcher: "Watcher") -> None:
        self._watcher = watcher
        self._agent_id = watcher.launch.agent_id
        folder = watcher.terminal.places.launch(watcher.launch.id)
        self._rules_file, self._unlocked_file = folder / "rules", folder / "unlocked"
        self._rules: list[Standing] = []
        self._remembers = False
        self._last_memory = self._last_prompt = ""
        self._messages_heard = 0
        self.follow(host_copy(watcher.terminal).guidance, first=True)

    @property
    def has_any(self) -> bool:
        return self._remembers or bool(self._rules)

    def follow(self, guidance: Guidance, first: bool = False) -> None:
        remembers = self._agent_id in guidance.remembering
        rules = [rule for rule in guidance.rules if rule.binds(self._agent_id)]
        if first or (rules, remembers) != (self._rules, self._remembers):
            self._rules, self._remembers = rules, remembers
            _replace(self._rules_file, self._answers())
            if not rules:
                _replace(self._unlocked_file, [])

    def _answers(self) -> list[str]:
        runtime = self._watcher.runtime
        if not (self.has_any and runtime.prompt_hook):
            return []
        lines = [(runtime.prompt_hook, "", "", runtime.at_prompt(block) if (block := rules_block(self._rules)) else "")]
        for rule in sorted(self._rules, key=lambda rule: bool(rule.word)):
            if rule.refuses:
                others = [own for usual, names in runtime.tool_names.items() for own in names if rule.names(usual)]
                lines.append((runtime.tool_hook, rule.pattern(others), rule.word, runtime.refusal(rule.refusal)))
        if runtime.self_prompting_tools and any(rule.word for rule in self._rules):
            tools = f"^(?:{'|'.join(runtime.self_prompting_tools)})$"
            lines.append((runtime.tool_hook, tools, "", runtime.refusal(NO_SELF_PROMPTS)))
        return ["\t".join(line) for line in lines]

    def unlocked(self) -> list[str]:
        with suppress(FileNotFoundError):
            return self._unlocked_file.read_text("utf-8").splitlines()
        return []

    async def hear(self, text: str) -> None:
        """A message has entered the conversation. It ends whatever the one before it unlocked."""
        if not (words := [rule.word for rule in self._rules if rule.word]):
            return
        self._messages_heard = count = self._messages_heard + 1
        _replace(self._unlocked_file, [])
        said = await asyncio.to_thread(words_said, words, _ENVELOPE.sub("", text))
        if said and (message_id := opening_id(text)):
            asked, said = AskWhoSaid(agent_id=self._agent_id, words=said, message_id=message_id), []
            with suppress(Problem):
                said = (await self._watcher.terminal.bus.call(contract.OWNER_SAID, asked)).words
        elif text.lstrip().startswith(("<", "[")):  # As a CLI's prompts to itself do.
            said = []
        if count == self._messages_heard:
            _replace(self._unlocked_file, said)

    async def blocks(self, prompt: str | None = None) -> str:
        """With no prompt, for the turn that is running."""
        if prompt is not None:
            self._last_prompt = storable(_ENVELOPE.sub("", prompt[:SEARCHED_CHARACTERS]))
        if self._remembers:
            with suppress(Problem):  # The last one is better than none.
                asked = Prompted(agent_id=self._agent_id, text=self._last_prompt)
                self._last_memory = (await self._watcher.terminal.bus.call(MEMORY_BLOCK, asked)).text
        rules = rules_block(self._rules, self.unlocked() if self._rules else ())
        return "\n".join(filter(None, [rules, self._last_memory if self._remembers else ""]))

    async def after_a_paste(self, text: str) -> str:
        """What follows a message, for a runtime that has no hook to take it."""
        runtime = self._watcher.runtime
        if runtime.prompt_hook or not runtime.pasted or not self.has_any:
            return ""
        return (blocks := await self.blocks(text)) and f"\n\n{runtime.escape(blocks)} "


def _replace(file: Path, lines: list[str]) -> None:
    """With no sync: a launch does not outlive its machine."""
    with suppress(FileNotFoundError):  # Nor its folder.
        if not lines:
            file.unlink()
            return
        file.with_suffix(".new").write_text("".join(f"{line}\n" for line in lines), "utf-8")
        file.with_suffix(".new").replace(file)


@topic.at_start
async def start(terminal: Terminal) -> None:
    copy = host_copy(terminal)

    async def changed(_: object = None) -> None:
        copy.stale.set()

    await terminal.bus.nats.subscribe(contract.GUIDANCE_CHANGED, cb=changed)
    terminal.bus.after_connect.append(changed)
    terminal.spawn(copy.keep_fresh())


@topic.handles(contract.RENEW_GUIDANCE)
async def renew(terminal: Terminal, request: Nothing, call: Call) -> Nothing:
    await host_copy(terminal).renew()
    return Nothing()


@topic.handles(contract.UNLOCKED_IN_TURN)
async def unlocked(terminal: Terminal, request: contract.AskUnlocked, call: Call) -> Unlocked:
    own = [watcher for watcher in terminal.watchers.values() if watcher.launch.agent_id == request.agent_id]
    return Unlocked(words=[word for each in own for word in each.hearing.guide.unlocked() if word in request.words])
