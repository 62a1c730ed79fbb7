from importlib import import_module
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from shared import outbox
from shared.config import SERVICES
from shared.errors import Conflict
from shared.migrations import upgrade


@pytest.fixture
def connection():
    with sa.create_engine("sqlite://").begin() as connection:
        yield connection


def revisions(service):
    return Path(import_module(f"services.{service}").__file__).with_name("migrations")


@pytest.mark.parametrize("service", SERVICES)
def test_migrations_build_the_declared_tables(service, connection):
    declared = getattr(import_module(f"services.{service}.tables"), f"{service.title()}Table").metadata
    upgrade(connection, revisions(service))
    context = MigrationContext.configure(connection, opts={"compare_type": False})
    assert compare_metadata(context, [declared, outbox.metadata]) == []


def test_a_database_from_a_newer_version_is_refused(connection):
    upgrade(connection, revisions("router"))
    connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(Conflict, match="newer Backline"):
        upgrade(connection, revisions("router"))
