"""A service's own database. One thread runs its transactions, and those that wait share a commit."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError, OperationalError
from sqlmodel import SQLModel
from sqlmodel.sql.expression import SelectOfScalar

from shared.errors import TryLater
from shared.storage.base import Store, Superseded

log = logging.getLogger(__name__)

T = TypeVar("T")
Row = TypeVar("Row", bound=SQLModel)
Table = type[SQLModel] | sa.Table


class Transaction:
    """Rows come back as read-only tuples with the model's attributes: the ORM's objects cost too much.

    For the same reason, a query on the delivery path is built once, with `bindparam`.
    """

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self.wrote = False
        self.callbacks: list[Callable[[], object]] = []

    def execute(self, statement: sa.Executable, **values: Any) -> sa.CursorResult[*tuple[Any, ...]]:
        self.wrote |= statement.is_dml
        return self._connection.execute(statement, values)

    def first(self, query: SelectOfScalar[Row], **values: Any) -> Row | None:
        return cast(Row | None, self.execute(query, **values).first())

    def all(self, query: SelectOfScalar[Row], **values: Any) -> Sequence[Row]:
        return cast(Sequence[Row], self.execute(query, **values).all())

    def find(self, table: type[Row], key: object) -> Row | None:
        return cast(Row | None, self.execute(_Statements.of(table).select, row_key=key).first())

    def get(self, table: type[Row], key: object) -> Row:
        return cast(Row, self.execute(_Statements.of(table).select, row_key=key).one())

    def insert(self, table: Table, /, **values: Any) -> None:
        self.execute(_Statements.of(table).insert, **values)

    def update(self, table: Table, key: object, /, **values: Any) -> bool:
        return self.execute(_Statements.of(table).update, row_key=key, **values).rowcount > 0

    def put(self, table: Table, key: object, /, **values: Any) -> None:
        if not self.update(table, key, **values):
            self.insert(table, **{_Statements.of(table).key.name: key}, **values)

    def delete(self, table: Table, key: object) -> None:
        self.execute(_Statements.of(table).delete, row_key=key)

    def after_commit(self, callback: Callable[..., object], *arguments: object) -> None:
        """Call this on the event loop, before `Database.run` returns."""
        self.callbacks.append(partial(callback, *arguments))


class _Statements:
    def __init__(self, table: sa.Table) -> None:
        (self.key,) = table.primary_key
        by_key = self.key == sa.bindparam("row_key")
        self.select = table.select().where(by_key)
        self.insert = table.insert()
        self.update = table.update().where(by_key)
        self.delete = table.delete().where(by_key)

    @staticmethod
    @cache
    def of(table: Any) -> "_Statements":
        return _Statements(getattr(table, "__table__", table))


Work = Callable[[Transaction], Any]
Finished = tuple[Any, Exception | None, list[Callable[[], object]]]


class Database:
    def __init__(self, store: Store, on_superseded: Callable[[], None]) -> None:
        self.store = store
        self._on_superseded = on_superseded
        self._thread = ThreadPoolExecutor(1, f"{store.folder.name}-database")
        self._waiting: list[tuple[Work, asyncio.Future[Any]]] = []
        self._pump: asyncio.Task[None] | None = None

    async def open(self) -> None:
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, self.store.open)
        except asyncio.CancelledError:
            self.store.interrupt()
            raise

    async def close(self) -> None:
        self.store.interrupt()
        if self._pump:
            await self._pump
        await asyncio.get_running_loop().run_in_executor(self._thread, self.store.close)
        self._thread.shutdown()

    def run(self, work: Callable[[Transaction], T]) -> asyncio.Future[T]:
        """Queue a transaction. It may be rolled back and run again, so it must only use `tx`."""
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._waiting.append((work, done))
        if self._pump is None:
            self._pump = asyncio.create_task(self._commit_waiting())
        return done

    async def _commit_waiting(self) -> None:
        loop = asyncio.get_running_loop()
        while batch := self._waiting:
            self._waiting = []
            results = await loop.run_in_executor(self._thread, self._commit, [work for work, _ in batch])
            for (_, done), (result, error, callbacks) in zip(batch, results, strict=True):
                for callback in callbacks:
                    try:
                        callback()
                    except Exception:
                        log.exception("A step after a commit failed")
                if isinstance(error, Superseded):
                    self._on_superseded()
                    error = TryLater("Another process has taken this service over; try again.")
                if not done.cancelled():
                    done.set_exception(error) if error else done.set_result(result)
        self._pump = None

    def _commit(self, batch: list[Work], again: bool = False) -> list[Finished]:
        try:
            self.store.prepare()
            transactions = [Transaction(self.store.connection) for _ in batch]
            results = [work(tx) for work, tx in zip(batch, transactions, strict=True)]
            self.store.commit(wrote=any(tx.wrote for tx in transactions))
            return [(result, None, tx.callbacks) for result, tx in zip(results, transactions, strict=True)]
        except Exception as error:
            self.store.roll_back()
            if isinstance(error, DBAPIError) and error.connection_invalidated and not again:
                return self._commit(batch, again=True)  # The server may be back already.
            if len(batch) > 1 and not isinstance(error, Superseded):
                return [self._commit([work])[0] for work in batch]
            if isinstance(error, OperationalError):
                said = str(error.orig).splitlines()[0]
                error = TryLater(
                    f"Nothing was stored: {said}. Check the database and the disk under {self.store.folder}."
                )
            return [(None, error, [])] * len(batch)
