"""The one group that the person has given the team."""

from sqlmodel import col, delete, update

from services.sources.telegram import posts
from services.sources.telegram.context import Telegram
from services.sources.telegram.said import Said
from services.sources.telegram.tables import HUB, ForumTopic, Link, Post, Told
from shared.database import Transaction

GIVE_RIGHTS = "make it an admin with “Manage topics”"


def take_up(telegram: Telegram, tx: Transaction, said: Said, hears: bool, manages_topics: bool) -> None:
    if tx.get(Link, HUB).group_id != said.chat:
        tx.execute(delete(ForumTopic))
    tx.update(Link, HUB, group_id=said.chat, group_title=said.title, forum=said.forum)
    lines = [
        "The agents now write here. Only you are obeyed, but everyone in this group can read what they write.",
        "Turn on Topics in the group's settings, and each agent gets its own." * (not said.forum),
        f"The bot cannot make topics yet; {GIVE_RIGHTS}." * (said.forum and not manages_topics),
        "It hears only commands and replies until it is an admin, or BotFather's privacy mode is off." * (not hears),
    ]
    posts.note(telegram, tx, posts.beside(said, None), "\n".join(filter(None, lines)))
    _look_again(telegram, tx)


def follow(telegram: Telegram, tx: Transaction, link: Link, said: Said) -> None:
    """Every update from the group says what it is now."""
    if said.moved_to:
        moved(tx, said.chat, said.moved_to)
    elif said.rights_changed or (said.forum, said.title) != (link.forum, link.group_title):
        tx.update(Link, HUB, forum=said.forum, group_title=said.title)
        _look_again(telegram, tx)


def _look_again(telegram: Telegram, tx: Transaction) -> None:
    tx.after_commit(telegram.note_trouble, "topics", None)
    tx.after_commit(telegram.wake, "topics", HUB)


def moved(tx: Transaction, old: int, new: int) -> None:
    """A group that becomes a supergroup gets a new id, and its messages new numbers."""
    tx.execute(update(Link).where(col(Link.group_id) == old).values(group_id=new))
    tx.execute(delete(Post).where(col(Post.chat) == old, col(Post.kind).in_(["edit", "reaction"])))
    tx.execute(update(Post).where(col(Post.chat) == old).values(chat=new, message_id=None))
    tx.execute(update(Told).where(col(Told.chat) == old).values(chat=new, message_id=0))


def leave(telegram: Telegram, tx: Transaction, why: str) -> None:
    if tx.get(Link, HUB).group_id:
        tx.update(Link, HUB, group_id=None, group_title=None, forum=False)
        tx.execute(delete(ForumTopic))
        tx.after_commit(telegram.note_trouble, "topics", None)
        posts.note(telegram, tx, posts.Place(None), f"{why} The agents write here until you send /group in a group.")
