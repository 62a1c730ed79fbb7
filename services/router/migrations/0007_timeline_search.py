import unicodedata

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("entry", sa.Column("folded", sa.String))
    connection, last = op.get_bind(), 0
    following = sa.text("SELECT id, text FROM entry WHERE id > :last ORDER BY id LIMIT 500")
    while rows := connection.execute(following, {"last": last}).all():
        last = rows[-1].id
        if changes := [
            {"id": row.id, "folded": unicodedata.normalize("NFC", row.text).casefold()}
            for row in rows
            if not row.text.isascii()
        ]:
            connection.execute(sa.text("UPDATE entry SET folded = :folded WHERE id = :id"), changes)
