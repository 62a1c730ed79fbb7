"""Alembic for every service. A service keeps its revisions in `migrations/NNNN_what.py`."""

from pathlib import Path

import sqlalchemy as sa

from shared.errors import Conflict


def upgrade(connection: sa.Connection, revisions: Path) -> None:
    known = sorted(path.name[:4] for path in revisions.glob("[0-9]*.py"))
    current = None
    if sa.inspect(connection).has_table("alembic_version"):
        current = connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if current == known[-1]:
        return  # Before the import: alembic would lengthen every start by a fifth.
    if current and current not in known:
        raise Conflict(f"The {revisions.parent.name} database was written by a newer Backline; install that version.")

    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", str(revisions).replace("%", "%%"))
    command.upgrade(config, "head")
