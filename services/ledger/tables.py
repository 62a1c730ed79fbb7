"""Each topic declares its own tables on this."""

import sqlalchemy as sa
from sqlmodel import SQLModel


class LedgerTable(SQLModel):
    metadata = sa.MetaData()
