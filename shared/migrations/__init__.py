"""Alembic for every service. A service keeps its revisions in `migrations/NNNN_what.py`."""

from pathlib import Path

import sqlalchemy as sa

from shared.errors import Conflict

# SQLite numbers rows by itself only in a column that is spelled INTEGER.
ROW_NUMBER = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def current(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("alembic_version"):
        return None
    return str(connection.scalar(sa.text("SELECT version_num FROM alembic_version")))


def is_behind(revision: str | None, revisions: Path) -> bool:
    known = sorted(path.name[:4] for path in revisions.glob("[0-9]*.py"))
    if revision and revision not in known:
        raise Conflict(f"The {revisions.parent.name} database was written by a newer Backline; install that version.")
    return revision != known[-1]


def upgrade(connection: sa.Connection, revisions: Path, to: str | None = None) -> None:
    if not is_behind(current(connection), revisions):
        return  # Before the import: alembic would lengthen every start by a fifth.

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", str(revisions).replace("%", "%%"))
    command.upgrade(config, to or "head")
