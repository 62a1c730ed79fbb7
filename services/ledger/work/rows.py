"""Tables whose rows are numbered in the order of their making. One process writes them, so it can count."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlmodel import SQLModel
from sqlmodel.sql.expression import SelectOfScalar

from shared.contracts.base import Paged
from shared.database import Row, Transaction
from shared.ids import new_id

_LARGEST = 2**31 - 1  # PostgreSQL refuses to compare an integer with more.


@cache
def _last(table: Any) -> sa.Executable:
    return sa.select(sa.func.max(table.seq))


def next_seq(tx: Transaction, table: type[SQLModel]) -> int:
    return (tx.execute(_last(table)).scalar() or 0) + 1


def append(tx: Transaction, table: type[Row], /, **values: Any) -> Row:
    tx.insert(table, id=(row_id := new_id()), seq=next_seq(tx, table), **values)
    return tx.get(table, row_id)


def page(
    tx: Transaction, query: SelectOfScalar[Row], request: Paged, newest_first: bool = False
) -> tuple[Sequence[Row], str | None]:
    seq = query.selected_columns.seq
    if (position := request.position()) is not None:
        query = query.where(seq < min(position, _LARGEST) if newest_first else seq > min(position, _LARGEST))
    rows: Sequence[Any] = tx.all(query.order_by(seq.desc() if newest_first else seq).limit(request.limit + 1))
    return rows[: request.limit], str(rows[request.limit - 1].seq) if len(rows) > request.limit else None
