from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from shared import migrations


class Superseded(Exception):
    """Another process has taken this service's tables over."""


class Store(ABC):
    """Every method blocks. All but `copy_to` and `interrupt` belong to one thread."""

    connection: sa.Connection
    standing_by = False
    """Another process held the service when this one opened it."""

    def __init__(self, mark: Path, revisions: Path) -> None:
        self.mark = mark
        """The file whose presence says that a home's data is in this kind of store."""
        self.folder = mark.parent
        self.revisions = revisions

    def open(self) -> None:
        self.connect()
        current = migrations.current(self.connection)
        if current and migrations.is_behind(current, self.revisions):
            (self.folder / "before-migration").mkdir(exist_ok=True)
            self.copy_to(self.folder / "before-migration" / f"{current}.db")
        migrations.upgrade(self.connection, self.revisions)
        self.connection.commit()

    def close(self) -> None:
        if not self.connection.closed:
            self.connection.invalidate()

    def interrupt(self) -> None:  # noqa: B027
        """Stop waiting for a server."""

    def prepare(self) -> None:  # noqa: B027
        """Before each transaction."""

    def commit(self, wrote: bool) -> None:
        """If this raises, nothing was committed, or the store has been interrupted or superseded."""
        self.connection.commit()

    def roll_back(self) -> None:
        with suppress(DBAPIError):  # A connection that is lost has rolled back.
            self.connection.rollback()

    @abstractmethod
    def connect(self) -> None: ...

    @abstractmethod
    def copy_to(self, path: Path) -> None:
        """Write the tables, as they are at one moment, to a SQLite file."""

    @abstractmethod
    def replace_from(self, path: Path) -> None:
        """The reverse, from a file at the latest revision. The store must not be open."""


@contextmanager
def sqlite_file(path: Path) -> Iterator[sa.Connection]:
    engine = sa.create_engine(sa.URL.create("sqlite", database=str(path)), poolclass=sa.NullPool, hide_parameters=True)
    with engine.begin() as connection:
        yield connection
