"""Searching a long timeline, on SQLite and PostgreSQL: `python -m benchmarks.timeline`."""

import random
import time
from contextlib import closing, redirect_stdout
from statistics import median
from types import SimpleNamespace

import sqlalchemy as sa

from services.router import timeline
from shared.contracts.terminal import Note
from shared.database import Transaction
from shared.waiting import Changes
from tests.conftest import scratch_hub
from tests.support.postgres import Postgres

ENTRIES, ROUNDS = 200_000, 5
SENTENCE = "The test of a Router fails when its queue is read before the commit, so Retry it with another key"
SEARCHES = {"A common word": "router", "A word that is in no entry": "nowhere", "Two words, in one entry": "ÄRGER 1234"}


def fill(hub, database, agent_id):
    """Entries of 20 to 100 words. One in five is not ASCII."""
    url = database.replace(":", "+psycopg:", 1) if database else f"sqlite:///{hub.home / 'router' / 'router.db'}"
    chance, router = random.Random(1), SimpleNamespace(timeline_changes=Changes())
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        if database:
            connection.exec_driver_sql("SET search_path = backline_router")
        for number in range(ENTRIES):
            text = " ".join(chance.choices(SENTENCE.split(), k=chance.randint(20, 100))) + " — done" * (number % 5 == 0)
            note = Note(at=time.time(), kind="reply", text=text if number else "Ärger 1234")
            timeline.record(router, Transaction(connection), agent_id, note)


def measure(database):
    def once(words):
        began = time.perf_counter()
        hub.api.get(
            "/api/agents/app/timeline", params={"search": words, "latest": True, "limit": 50}
        ).raise_for_status()
        return time.perf_counter() - began

    with scratch_hub(database=database) as hub:
        agent_id = hub.start().agent(inbox_only=True).started["id"]
        hub.kill()
        fill(hub, database, agent_id)
        hub.start()
        return [median(once(words) for _ in range(ROUNDS)) for words in SEARCHES.values()]


def main():
    with closing(Postgres()) as server, redirect_stdout(None):  # The hubs' logs.
        figures = measure(None), measure(server.new_database())
    print("| Search | SQLite | PostgreSQL |\n|---|---|---|")
    for name, *seconds in zip(SEARCHES, *figures, strict=True):
        print(f"| {name} | " + " | ".join(f"{each * 1000:.0f} ms" for each in seconds) + " |")


if __name__ == "__main__":
    main()
