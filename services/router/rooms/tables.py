import sqlalchemy as sa
from sqlmodel import Field

from services.router.tables import RouterTable
from shared.migrations import ROW_NUMBER


class Room(RouterTable, table=True):
    id: str = Field(primary_key=True)
    name: str
    slug: str = Field(index=True)
    members: str  # Agents' ids, sorted, with spaces between.
    direct: bool
    last_post_at: float | None


class Post(RouterTable, table=True):
    __table_args__ = (sa.Index("post_key", "sender", "key", unique=True), sa.Index("post_room", "room_id", "seq"))

    seq: int = Field(primary_key=True, sa_type=ROW_NUMBER)
    id: str = Field(unique=True)
    room_id: str
    sender: str
    sender_name: str
    key: str
    text: str
    held: bool
    at: float
