"""The verdict, from what the senders were told, what the agents received and what the person saw."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

FIRST_KEY = "^"
"""Every draft opens with it, and no message holds it."""
MUST_BE_ZERO = (
    *("lost", "repeated", "reordered", "merged", "strays", "drafts_submitted", "drafts_erased", "scrolls_broken"),
    *("refused", "stuck", "tracebacks"),
)
_NUMBER = re.compile(r"<(\d+)> ")
_DRAFT = re.compile(rf"{re.escape(FIRST_KEY)}(?:\d+)?")


@dataclass
class Message:
    number: int
    sender: str
    to: str
    priority: bool
    text: str
    ids: list[str] = field(default_factory=list)
    """One for each time that the sender was told it is stored."""
    refusals: list[str] = field(default_factory=list)


@dataclass
class Prompt:
    agent: str
    text: str
    at: float = 0

    @property
    def numbers(self):
        return [int(number) for number in _NUMBER.findall(self.text)]


@dataclass
class Notes:
    """What the person did and saw at one agent's pane."""

    drafts: int = 0
    scrolls: int = 0
    missing_drafts: list[str] = field(default_factory=list)
    """They stood alone in the box, and were later gone or changed."""
    vanished_keys: int = 0
    """First keys that never showed in the box."""
    broken_scrolls: int = 0
    uncertain: list[str] = field(default_factory=list)
    collisions: list[str] = field(default_factory=list)
    """Messages that became uncertain because a key landed while they were in the box."""


def check(messages, prompts, notes):
    """A list of findings under each heading. `notes` is by agent."""
    found = {name: [] for name in (*MUST_BE_ZERO, "uncertain", "collisions")}
    _check_messages({message.number: message for message in messages}, prompts, found)
    for agent, noted in notes.items():
        _check_person(agent, noted, [prompt for prompt in prompts if prompt.agent == agent], found)
    return found


def _check_messages(messages, prompts, found):
    arrivals, whole, latest = Counter(), set(), defaultdict(int)
    for prompt in prompts:
        if len(prompt.numbers) > 1:
            found["merged"].append(f"{prompt.numbers} in one prompt")
        if not prompt.numbers and FIRST_KEY not in prompt.text:
            found["strays"].append(f"{prompt.agent} got {prompt.text[:80]!r}")
        for number in prompt.numbers:
            message = messages.get(number)
            if not message or message.to != prompt.agent:
                found["strays"].append(f"{prompt.agent} got {number}")
                continue
            arrivals[number] += 1
            if message.text in prompt.text:
                whole.add(number)
            lane = (message.sender, message.to, message.priority)
            if arrivals[number] > 1:
                found["repeated"].append(f"{number} {message.ids} reached {prompt.agent} again")
            elif number < latest[lane]:
                found["reordered"].append(f"{number} {message.ids} came after {latest[lane]}")
            latest[lane] = max(latest[lane], number)
    for number, message in messages.items():
        if message.ids and number not in whole:
            found["lost"].append(f"{number} {message.ids} never reached {message.to} whole")
        found["refused"] += [f"{number}: {refusal}" for refusal in set(message.refusals)]


def _check_person(agent, noted, prompts, found):
    typed = [draft for prompt in prompts for draft in _DRAFT.findall(prompt.text)]
    # Only a first key that never showed alone in the box can have gone in with a paste.
    collided = min(typed.count(FIRST_KEY), noted.vanished_keys)
    submitted = list((Counter(typed) - Counter({FIRST_KEY: collided})).elements())
    erased = [draft for draft in noted.missing_drafts if _DRAFT.match(draft)[0] not in submitted]
    erased += [FIRST_KEY] * (noted.vanished_keys - collided)
    found["drafts_submitted"] += [f"{draft} at {agent}" for draft in submitted]
    found["drafts_erased"] += [f"{draft} at {agent}" for draft in erased]
    found["scrolls_broken"] += [f"at {agent}"] * noted.broken_scrolls
    found["uncertain"] += noted.uncertain
    found["collisions"] += [*noted.collisions, *[f"a key went in with a message at {agent}"] * collided]
