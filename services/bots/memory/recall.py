"""Ranking: by the words in key, tags and text, then by kind, then by recency.

The index names a bounded number of items for each term, so a search costs the same however much is remembered.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence

import sqlalchemy as sa
from sqlmodel import col, select

from services.bots.memory.index import Search
from services.bots.memory.tables import Memory
from services.bots.memory.terms import ANYWHERE, IN_KEY, IN_TAGS, queried
from shared.database import Transaction

COMMON = 200
"""A term in this many items is followed no further."""
FIELDS = {IN_KEY: 3, IN_TAGS: 2, ANYWHERE: 1}
SPARE = 30

_AT_PLACES = select(Memory).where(col(Memory.place).in_(sa.bindparam("places", expanding=True)))


def recall(tx: Transaction, search: Search, agent_id: str, query: str, limit: int) -> list[Memory]:
    if not (asked := queried(query)):
        return []
    found = search(tx, [[f"{agent_id}{ANYWHERE}{term}"] for term in asked], COMMON)
    hits = {term: places for term, places in zip(asked, found, strict=True) if places}
    weights = {term: asked[term] / (1 + math.log(len(places))) for term, places in hits.items()}
    if not hits:
        return []

    def rank(memory: Memory) -> tuple[float, int]:
        terms = f" {memory.terms} "
        worth = (
            weight * next((times for field, times in FIELDS.items() if f" {agent_id}{field}{term} " in terms), 0)
            for term, weight in weights.items()
        )
        return round(sum(worth), 6), memory.place

    rows = tx.all(_AT_PLACES, places=_likeliest(tx, search, agent_id, hits, weights, limit + SPARE))
    return heapq.nlargest(limit, (row for row in rows if row.agent_id == agent_id), key=rank)


def _likeliest(
    tx: Transaction, search: Search, agent_id: str, hits: dict[str, list[int]], weights: dict[str, float], count: int
) -> list[int]:
    """An item that lies beyond a common term's first places is still found by its key, its tags, or all such terms."""
    common = [term for term, places in hits.items() if len(places) == COMMON]
    probes: list[tuple[str, Sequence[str]]] = [(field, [term]) for field in (IN_TAGS, IN_KEY) for term in hits]
    if common and len(hits) > 1:
        probes[:0] = [(ANYWHERE, terms) for terms in {tuple(common), tuple(hits)} if len(terms) > 1]
    found = search(tx, [[f"{agent_id}{field}{term}" for term in terms] for field, terms in probes], count)
    times = {term: dict.fromkeys(places, FIELDS[ANYWHERE]) for term, places in hits.items()}
    for (field, terms), places in zip(probes, found, strict=True):  # The field that counts most comes last.
        for term in terms:
            times[term].update(dict.fromkeys(places, FIELDS[field]))
    scores: defaultdict[int, float] = defaultdict(float)
    for term, by_place in times.items():
        weight = weights[term]
        for place, factor in by_place.items():
            scores[place] += weight * factor
    return [place for _, place in sorted(zip(scores.values(), scores, strict=True), reverse=True)[:count]]
