"""Each topic declares its own tables on this."""

import sqlalchemy as sa
from sqlmodel import SQLModel


class BotsTable(SQLModel):
    metadata = sa.MetaData()
