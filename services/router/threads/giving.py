"""`/give`: handing a conversation to bots, threads and projects. The conversation itself stays as it is."""

import re
import unicodedata

from sqlmodel import select

from services.router import queue
from services.router.context import Router
from services.router.directory import options_of
from services.router.tables import Agent
from services.router.threads import finding, handovers, making, mentions
from services.router.threads.tables import Handover, Sleeper, Thread
from services.router.threads.words import Word, mentions_in
from shared.contracts import threads as contract
from shared.contracts.base import Call
from shared.contracts.messages import Receipt
from shared.database import Transaction
from shared.errors import Conflict, Invalid, NotFound
from shared.topic import Topic

topic = Topic[Router]()

MAX_RECIPIENTS = 20
_COMMAND = re.compile(r"(?i)/give(?:\s+|$)")


def is_command(draft: queue.Draft) -> bool:
    return draft.sender == queue.OWNER and _COMMAND.match(draft.text) is not None


async def by_message(router: Router, to: str, draft: queue.Draft, call: Call) -> Receipt:
    given = await give(
        router, contract.SayToThread.model_validate({"id": to, "text": draft.text, "key": draft.key}), call
    )
    detail = f"given to {', '.join(given.to)}" + ", ahead of the next message" * (not given.started)
    return Receipt(id=draft.id, outcome="handed_off", condition=None, to=to, detail=detail)


def _split(text: str) -> tuple[list[Word], str]:
    """The mentions at its start, and the note after them."""
    text, words = unicodedata.normalize("NFC", text).strip(), list[Word]()
    end = command.end() if (command := _COMMAND.match(text)) else 0
    for word in mentions_in(text):
        if word.sigil == "#" or text[end : word.start].replace(",", " ").strip() not in ("", "and", "to"):
            break
        words.append(word)
        end = word.end
    if not 0 < len(words) <= MAX_RECIPIENTS:
        raise Invalid(f"Name 1 to {MAX_RECIPIENTS} to give it to, as in `/give @bot >thread %project a note`.")
    return words, text[end:].lstrip(" ,:\n")


@topic.handles(contract.GIVE)
async def give(router: Router, request: contract.SayToThread, call: Call) -> contract.Given:
    (words, note), key = _split(request.text), f"give {request.key or call.id}"

    def recipient(tx: Transaction, source: Agent, word: Word) -> Agent:
        named = mentions.resolve(tx, [word])
        for agent in (*named.bots, *named.threads):
            if agent.id == source.id or tx.get(Sleeper, agent.id).archived:
                raise Conflict(f"{agent.name} is archived, or is that conversation itself; nothing was given.")
            return agent
        for project in named.projects:
            made = making.Making(project.host_id, source.runtime, options_of(source))
            thread = tx.find(Thread, source.id)
            title = thread.title if thread else f"From {source.name}"
            return making.record_thread(router, tx, making.NewThread(made, key, title, project.dir, opening=note))
        raise NotFound(f"{word.sigil}{word.name} names no bot, thread or project; nothing was given.")

    def hand(tx: Transaction) -> contract.Given:
        if earlier := tx.all(select(Handover).where(Handover.key == key)):
            return contract.Given(to=[tx.get(Agent, each.agent_id).name for each in earlier], started=bool(note))
        source = finding.named_conversation(tx, request.id, call)
        recipients = [
            recipient(tx, source, word) for word in {(each.sigil, each.name): each for each in words}.values()
        ]
        for agent in recipients:
            handovers.hand_over(tx, source, agent.id, key)
            if note:
                queue.enqueue(router, tx, agent, making.first_draft(tx, None, note), queue.OWNER)
        return contract.Given(to=[agent.name for agent in recipients], started=bool(note))

    return await router.database.run(hand)
