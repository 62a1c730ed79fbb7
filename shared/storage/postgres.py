"""A schema per service. A service that runs alone holds its lock, and another process waits as a standby."""

import logging
import threading
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from shared import migrations
from shared.errors import Invalid, TryLater
from shared.ids import new_id
from shared.storage.base import Store, Superseded, sqlite_file

log = logging.getLogger(__name__)

CONNECT_TRIES = 120
RETRY_SECONDS = 0.25
# A commit's answer can be lost with the connection. Each one writes a stamp, so that it can be looked up.
_STAMP = sa.text(
    "INSERT INTO applied VALUES ('commit', :stamp) ON CONFLICT (source) DO UPDATE SET event_id = excluded.event_id"
)
_LAST_STAMP = sa.text("SELECT event_id FROM applied WHERE source = 'commit'")
# The lock lasts as long as the session, which by default outlives its machine by two hours.
_DROP_A_SILENT_SESSION = "-c tcp_keepalives_idle=2 -c tcp_keepalives_interval=2 -c tcp_user_timeout=10000"
_LOCK = sa.text("SELECT pg_try_advisory_lock(hashtext(:schema))")


class Postgres(Store):
    def __init__(self, url: str, service: str, folder: Path, revisions: Path, alone: bool) -> None:
        super().__init__(folder / f"{service}.postgres", revisions)
        self._schema = f"backline_{service}"
        self._alone = alone
        self._interrupted = threading.Event()
        self._stamp: str | None = None
        server = f"-c search_path={self._schema} {_DROP_A_SILENT_SESSION}"
        options = {"options": server, "connect_timeout": 5, "tcp_user_timeout": 10_000}
        try:
            address = sa.make_url(url)
            if not address.drivername.startswith("postgres"):
                raise ValueError
            self._engine = sa.create_engine(
                address.set(drivername="postgresql+psycopg"),
                connect_args=options,
                poolclass=sa.NullPool,
                hide_parameters=True,
            )
        except (ArgumentError, ValueError):
            raise Invalid("Write BACKLINE_DATABASE_URL like postgresql://user:password@host/database.") from None
        except ImportError:
            raise Invalid("PostgreSQL needs a driver; in the checkout, run `uv tool install '.[postgres]'`.") from None

    def open(self) -> None:
        super().open()
        self.mark.touch()
        if self._alone:
            self._restamp()
        else:  # It held the lock only to migrate.
            self.connection.exec_driver_sql("SELECT pg_advisory_unlock_all()")
            self.connection.commit()

    def interrupt(self) -> None:
        self._interrupted.set()

    def connect(self) -> None:
        self._sign_in()
        if not self._lock():
            log.info("Standing by, as another process holds %s", self._schema)
            self._stand_by()
        self.connection.exec_driver_sql(f"CREATE SCHEMA IF NOT EXISTS {self._schema}")

    def _sign_in(self) -> None:
        for tries_left in range(CONNECT_TRIES, -1, -1):
            try:
                self.connection = self._engine.connect()
                break
            except OperationalError as error:
                if not tries_left or "FATAL:  password" in str(error) or self._interrupted.wait(RETRY_SECONDS):
                    said = str(error.orig).splitlines()[0]
                    raise TryLater(f"PostgreSQL did not let us in ({said}); check BACKLINE_DATABASE_URL.") from None

    def _stand_by(self) -> None:
        self.standing_by = True
        while not self._interrupted.wait(RETRY_SECONDS):
            try:
                if self._lock():
                    return
            except DBAPIError:
                self.roll_back()  # The next statement then connects afresh.
        raise TryLater("Stopped while standing by.")

    def _lock(self) -> bool:
        locked = bool(self.connection.scalar(_LOCK, {"schema": self._schema}))
        self.connection.commit()
        return locked

    def _restamp(self) -> None:
        self._stamp = new_id()
        self.connection.execute(_STAMP, {"stamp": self._stamp})
        self.connection.commit()

    def prepare(self) -> None:
        if (self.connection.closed or self.connection.invalidated) and self._reconnect() != self._stamp:
            self.connection.invalidate()
            raise Superseded

    def _reconnect(self) -> str | None:
        """The last stamp. Our old session ends within seconds, so a lock held longer is another process's."""
        self.connection.close()
        self.connection = self._engine.connect()
        if not self._alone:
            return None
        try:
            for _ in range(20):
                if self._lock():
                    return self.connection.scalar(_LAST_STAMP)  # type: ignore[no-any-return]
                self._interrupted.wait(RETRY_SECONDS)
            raise Superseded
        except BaseException:
            self.connection.invalidate()
            raise

    def commit(self, wrote: bool) -> None:
        if not (wrote and self._alone):
            self.connection.commit()
            return
        self.connection.execute(_STAMP, {"stamp": (stamp := new_id())})
        try:
            self.connection.commit()
        except DBAPIError as error:
            if not error.connection_invalidated or (found := self._stamp_once_back()) == self._stamp:
                raise
            if found != stamp:
                self.connection.invalidate()
                raise Superseded from None
        self._stamp = stamp

    def _stamp_once_back(self) -> str | None:
        while True:
            try:
                return self._reconnect()
            except DBAPIError:
                if self._interrupted.wait(RETRY_SECONDS):
                    raise

    def copy_to(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        with self._engine.connect() as source, sqlite_file(path) as target:
            source.execution_options(isolation_level="REPEATABLE READ")
            if revision := migrations.current(source):
                migrations.upgrade(target, self.revisions, to=revision)
                _copy_rows(source, target)

    def replace_from(self, path: Path) -> None:
        with self._engine.begin() as target, sqlite_file(path) as source:
            if not target.scalar(_LOCK, {"schema": self._schema}):
                raise Invalid("A hub is using this PostgreSQL database; stop it first.")
            target.exec_driver_sql(f"DROP SCHEMA IF EXISTS {self._schema} CASCADE")
            target.exec_driver_sql(f"CREATE SCHEMA {self._schema}")
            migrations.upgrade(target, self.revisions)
            for table in _copy_rows(source, target):
                if (counter := table.autoincrement_column) is not None:
                    sequence = sa.func.pg_get_serial_sequence(table.name, counter.name)
                    target.execute(sa.select(sa.func.setval(sequence, sa.func.max(counter))))
        self.mark.touch()


def _copy_rows(source: sa.Connection, target: sa.Connection) -> list[sa.Table]:
    found = sa.MetaData()
    found.reflect(target)
    tables = [table for table in found.sorted_tables if table.name != "alembic_version"]
    for table in tables:
        for rows in source.execute(table.select(), execution_options={"yield_per": 100}).mappings().partitions():
            target.execute(table.insert(), [dict(row) for row in rows])
    return tables
