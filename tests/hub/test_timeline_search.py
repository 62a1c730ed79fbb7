"""The database's search against the documented rule, over entries from before and after it was introduced."""

import asyncio
import itertools
import unicodedata
from pathlib import Path
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from services.router import timeline
from shared.contracts.terminal import Note
from shared.contracts.timeline import ReadTimeline
from shared.database import Transaction
from shared.migrations import upgrade
from shared.waiting import Changes

TEXTS = [
    "Die STRASSE",
    "die Straße",
    "A\u0308rger",
    "ПРИВЕТ мир",
    "100% a_b",
    "100 axb c/d\\e",
    "It IS\nfine",
    "日本語",
    "",
]
SEARCHES = ["", "straße", "SS die", "är", "привет", "0%", "a_b", "/d\\", "fine is", "本", "nowhere", "e"]


def fold(text):
    return unicodedata.normalize("NFC", text).casefold()


@pytest.fixture(params=["sqlite", "postgres"])
def connection(request):
    url = "sqlite://"
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").new_database().replace(":", "+psycopg:", 1)
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        yield connection


def test_a_search_finds_the_entries_that_have_every_word(connection, monkeypatch):
    async def run(work):
        return work(tx)

    tx, revisions = Transaction(connection), Path(timeline.__file__).with_name("migrations")
    router = SimpleNamespace(database=SimpleNamespace(run=run), timeline_changes=Changes())
    upgrade(connection, revisions, to="0003")
    old = sa.text("INSERT INTO entry (agent_id, at, kind, text) VALUES ('app', 0, 'reply', :text)")
    connection.execute(old, [{"text": text} for text in TEXTS])
    upgrade(connection, revisions)
    for text, agent, kind in itertools.product(TEXTS, ("app", "other"), ("prompt", "reply")):
        timeline.record(router, tx, agent, Note(at=0, kind=kind, text=text))
    rows = connection.execute(sa.text("SELECT * FROM entry WHERE agent_id = 'app' ORDER BY id")).all()
    monkeypatch.setattr(timeline, "SCAN_ROWS", 4)
    monkeypatch.setattr(timeline, "FETCH_ROWS", 3)

    for search, kind, latest, limit in itertools.product(SEARCHES, (None, "reply"), (False, True), (1, 3, 100)):
        request = ReadTimeline(name="app", search=search, kind=kind, latest=latest, limit=limit)
        found, more = asyncio.run(timeline._find(router, "app", request, 0, rows[-1].id))
        words = fold(search).split()
        wanted = [row.id for row in rows if kind in (None, row.kind) and all(word in fold(row.text) for word in words)]
        assert ([row.id for row in found], more) == (wanted[:: -1 if latest else 1][:limit], len(wanted) > limit)
