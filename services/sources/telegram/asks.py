"""Asks with buttons. A button names its ask, and notify decides which answer was first."""

import time
from contextlib import suppress

from sqlmodel import col, select

from services.sources.context import Sources
from services.sources.telegram import posts, rendering
from services.sources.telegram.context import Telegram, telegram_of
from services.sources.telegram.said import Said
from services.sources.telegram.tables import Buttons, Line, Post, ShownAsk
from shared.contracts.asks import ANSWER, GET_ASK, AskView, OneAsk
from shared.contracts.notify import AskEnded
from shared.database import Transaction
from shared.errors import Conflict, Problem
from shared.topic import Topic

topic = Topic[Sources]()

PRESS = "ask"
_ROWS = ({"approve": "Allow", "deny": "Deny"}, {"approve_for_conversation": "Allow for this conversation"})
_RESULTS = {
    "approved": "✅ Allowed",
    "approved_for_conversation": "✅ Allowed for the rest of its conversation",
    "denied": "🚫 Denied",
    "answered": "✅ Answered",
    "at_the_terminal": "Answered at the terminal",
    "replaced": "Another dialog took its place",
    "agent_ended": "Its session ended",
    "withdrawn": "It was withdrawn",
}
MAX_OPTIONS = 20


def _buttons(telegram: Telegram, ask: AskView) -> Buttons:
    """Their data may have 64 bytes."""
    options = [
        [(f"{number}. {telegram.secrets.sub('***', option)}"[:60], f"{PRESS} {ask.id} {number}")]
        for number, option in enumerate(ask.options[:MAX_OPTIONS], 1)
    ]
    choices = [
        [(row[choice], f"{PRESS} {ask.id} {choice}") for choice in row if choice in ask.choices] for row in _ROWS
    ]
    # A permission's own options include some that the CLI saves for good, which one tap should not pick.
    return [*options * (ask.kind == "question"), *filter(None, choices)]


def show(telegram: Telegram, tx: Transaction, place: posts.Place, title: str, ask: AskView) -> None:
    """Its text is shown as it is: as Markdown, a command could read as another."""
    takes_text = "answer" in ask.choices and ask.kind != "permission"
    if not tx.find(ShownAsk, ask.id):
        tx.insert(ShownAsk, id=ask.id, agent_id=place.agent_id, takes_text=takes_text, at=time.time())
    options = [f"{number}. {option}" for number, option in enumerate(ask.options, 1)] * takes_text
    hint = "\nReply to this message to answer in words." * takes_text
    hint += "\nThis one can only be answered at its terminal." * (not ask.choices)
    posts.say(
        telegram,
        tx,
        place,
        "\n".join([ask.text, *[""] * bool(options), *options]),
        heading=title,
        style=lambda text: [*rendering.preformatted(text), *rendering.plain(hint)],
        buttons=_buttons(telegram, ask),
        ask_id=ask.id,
    )


@topic.consumes(AskEnded)
def ended(sources: Sources, tx: Transaction, event: AskEnded) -> None:
    close(telegram_of(sources), tx, event.ask_id, event.outcome)


def close(telegram: Telegram, tx: Transaction, ask_id: str, outcome: str) -> None:
    if (shown := tx.find(ShownAsk, ask_id)) and not shown.outcome:
        tx.update(ShownAsk, ask_id, outcome=outcome)
        show_result(telegram, tx, ask_id)


def show_result(telegram: Telegram, tx: Transaction, ask_id: str) -> None:
    if not ((shown := tx.find(ShownAsk, ask_id)) and shown.outcome):
        return
    result = f"\n\n<b>{_RESULTS[shown.outcome]}</b>"
    for post in tx.all(select(Post).where(Post.ask_id == ask_id)):
        if post.buttons is not None:  # Not yet sent, so it need neither ring nor be edited.
            tx.update(Post, post.seq, text=post.text + result, buttons=None, quiet=True)
    for line in tx.all(select(Line).where(Line.ask_id == ask_id, col(Line.text).is_not(None))):
        chat, message_id = map(int, line.key.split(":"))
        posts.add(telegram, tx, posts.Place(None, chat, None, message_id), "edit", f"{line.text}{result}")
        tx.update(Line, line.key, text=None)


async def answer(telegram: Telegram, ask_id: str, choice: str, text: str | None) -> str:
    """The result in words. A repeat after a crash finds the ask closed, and presses nothing."""
    ask = await telegram.call(GET_ASK, OneAsk(id=ask_id))
    if was_open := not ask.outcome:
        try:
            request = ANSWER.parse({"name": ask.agent, "ask": ask.id, "choice": choice, "text": text})
            ask = await telegram.call(ANSWER, request)
        except Conflict:
            with suppress(Problem):
                ask, was_open = await telegram.call(GET_ASK, OneAsk(id=ask_id)), False
            if not ask.outcome:
                raise
    outcome = str(ask.outcome)
    await telegram.run(lambda tx: close(telegram, tx, ask_id, outcome))
    if not was_open:
        raise Conflict(f"This ask is already closed, so nothing was pressed. {_RESULTS[outcome]}.")
    return _RESULTS[outcome]


async def pressed(telegram: Telegram, said: Said) -> str:
    ask_id, _, choice = said.text.removeprefix(f"{PRESS} ").partition(" ")
    return await answer(telegram, ask_id, *(("answer", choice) if choice.isdecimal() else (choice, None)))


def answered_by(tx: Transaction, said: Said) -> str | None:
    """The ask that this message answers in words. If that has just closed, they are no prompt either."""
    line = tx.find(Line, f"{said.chat}:{said.reply_to}") if said.reply_to and not said.file else None
    shown = tx.find(ShownAsk, line.ask_id) if line and line.ask_id else None
    return shown.id if shown and shown.takes_text and not said.forwarded else None
