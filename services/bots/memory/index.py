"""The full-text index of `Memory.terms`: FTS5 in SQLite, and a GIN index of a tsvector in PostgreSQL.

It is made at the start, and not by a migration. So a backup need not hold it, and can move between the two.
"""

import json
from collections.abc import Callable, Sequence
from functools import cache

import sqlalchemy as sa

from shared.database import Transaction
from shared.storage.base import Store
from shared.storage.postgres import Postgres

Probe = Sequence[str]
"""Terms that must all be in an item."""
Search = Callable[[Transaction, Sequence[Probe], int], list[list[int]]]
"""For each probe, up to so many of the highest places of the items that match it."""

_VECTOR = "array_to_tsvector(string_to_array(terms, ' '))"
_GIN = f"CREATE INDEX IF NOT EXISTS memory_terms ON memory USING gin ({_VECTOR}) WITH (fastupdate = off)"
_FTS5 = (
    """CREATE VIRTUAL TABLE IF NOT EXISTS memory_terms USING fts5(
        terms, content = memory, content_rowid = place, tokenize = ascii, detail = none, columnsize = 0)""",
    "INSERT INTO memory_terms (memory_terms) VALUES ('rebuild')",  # The transaction begins here.
    """CREATE TRIGGER memory_added AFTER INSERT ON memory BEGIN
        INSERT INTO memory_terms (rowid, terms) VALUES (new.place, new.terms); END""",
    """CREATE TRIGGER memory_removed AFTER DELETE ON memory BEGIN
        INSERT INTO memory_terms (memory_terms, rowid, terms) VALUES ('delete', old.place, old.terms); END""",
)
_IS_MADE = sa.text("SELECT 1 FROM sqlite_master WHERE name = 'memory_removed'")
_MATCHING = sa.text(
    """SELECT (SELECT json_group_array(rowid) FROM (
        SELECT rowid FROM memory_terms WHERE memory_terms MATCH probe.value ORDER BY rowid DESC LIMIT :most
    )) FROM json_each(:probes) AS probe ORDER BY probe.key"""
)


def make(store: Store, tx: Transaction) -> None:
    if isinstance(store, Postgres):
        tx.execute(sa.text(_GIN))
    elif not tx.execute(_IS_MADE).first():
        for statement in _FTS5:
            tx.execute(sa.text(statement))


def search_of(store: Store) -> Search:
    return _in_postgres if isinstance(store, Postgres) else _in_sqlite


def _in_postgres(tx: Transaction, probes: Sequence[Probe], most: int) -> list[list[int]]:
    queries = {f"q{at}": " & ".join(f"'{term}'" for term in probe) for at, probe in enumerate(probes)}
    return list(tx.execute(_each_matching(len(probes)), most=most, **queries).one())


def _in_sqlite(tx: Transaction, probes: Sequence[Probe], most: int) -> list[list[int]]:
    matches = json.dumps([" ".join(f'"{term}"' for term in probe) for probe in probes])
    return [json.loads(places) for places in tx.execute(_MATCHING, probes=matches, most=most).scalars()]


@cache
def _each_matching(count: int) -> sa.TextClause:
    """A subquery for each, so that the planner can treat a common word differently from a rare one."""
    one = f"ARRAY(SELECT place FROM memory WHERE {_VECTOR} @@ CAST(:q{{}} AS tsquery) ORDER BY place DESC LIMIT :most)"
    return sa.text("SELECT " + ", ".join(map(one.format, range(count))))
