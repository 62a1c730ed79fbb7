import shutil
from importlib import import_module
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from shared import consuming
from shared.config import SERVICES
from shared.contracts.team import FOLLOWERS
from shared.errors import Conflict
from shared.migrations import upgrade
from shared.storage.base import sqlite_file
from shared.storage.sqlite import Sqlite
from shared.team import TeamTable


@pytest.fixture
def connection():
    with sa.create_engine("sqlite://").begin() as connection:
        yield connection


def revisions(service):
    return Path(import_module(f"services.{service}").__file__).with_name("migrations")


@pytest.mark.parametrize("service", SERVICES)
def test_migrations_build_the_declared_tables(service, connection):
    import_module(f"services.{service}.app")
    declared = getattr(import_module(f"services.{service}.tables"), f"{service.title()}Table").metadata
    upgrade(connection, revisions(service))
    context = MigrationContext.configure(connection, opts={"compare_type": False})
    assert (
        compare_metadata(context, [declared, consuming.metadata, *[TeamTable.metadata] * (service in FOLLOWERS)]) == []
    )


def test_a_database_from_a_newer_version_is_refused(connection):
    upgrade(connection, revisions("router"))
    connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Conflict, match="newer Backline"):
        upgrade(connection, revisions("router"))


def test_a_copy_is_kept_before_a_migration(tmp_path):
    later = shutil.copytree(revisions("notify"), tmp_path / "notify" / "migrations")
    last = max(path.name[:4] for path in later.glob("0*.py"))
    store = Sqlite(tmp_path / "notify.db", later)
    store.open()
    store.connection.execute(sa.text("INSERT INTO applied VALUES ('router', 'kept')"))
    store.commit(wrote=True)
    store.close()
    (later / "9000_x.py").write_text(
        f"from alembic import op\nrevision, down_revision = '9000', '{last}'\ndef upgrade(): op.drop_table('applied')"
    )
    store.open()
    assert not sa.inspect(store.connection).has_table("applied")
    store.close()
    with sqlite_file(tmp_path / "before-migration" / f"{last}.db") as copy:
        assert copy.scalar(sa.text("SELECT event_id FROM applied")) == "kept"
