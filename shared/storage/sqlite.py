import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from shared.storage.base import Store


class Sqlite(Store):
    def connect(self) -> None:
        # Statements carry messages, so their values stay out of errors and logs.
        engine = sa.create_engine(sa.URL.create("sqlite", database=str(self.mark)), hide_parameters=True)
        self.connection = engine.connect()
        self.connection.exec_driver_sql("PRAGMA journal_mode=WAL")
        self.connection.exec_driver_sql("PRAGMA synchronous=FULL")
        # Python's sqlite3 begins no transaction for DDL, and a migration must be all or nothing.
        self.connection.exec_driver_sql("BEGIN")

    def copy_to(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        with closing(sqlite3.connect(self.mark)) as source:
            source.execute("VACUUM INTO ?", [str(path)])

    def replace_from(self, path: Path) -> None:
        for leftover in self.folder.glob(f"{self.mark.name}-*"):
            leftover.unlink()
        Sqlite(path, self.revisions).copy_to(self.mark)
