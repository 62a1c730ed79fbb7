"""Each topic declares its own tables on this."""

import sqlalchemy as sa
from sqlmodel import SQLModel


class SourcesTable(SQLModel):
    metadata = sa.MetaData()
