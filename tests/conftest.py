import shutil
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.hub import Hub
from tests.support.postgres import Postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=300)
settings.load_profile("seeded")


@contextmanager
def scratch_hub(apart=False, database=None):
    root = Path(tempfile.mkdtemp(prefix="backline-")).resolve()
    hub = Hub(root, apart)
    hub.environment |= {"BACKLINE_DATABASE_URL": database} if database else {}
    try:
        yield hub
    finally:
        hub.close()
        logs = hub.logs()
        print(logs)
        shutil.rmtree(root, ignore_errors=True)
    assert "traceback" not in logs.lower() or "planted" in logs


def pytest_addoption(parser):
    parser.addoption("--postgres", action="store_true", help="Run every hub on PostgreSQL.")


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


def _new_database(request):
    return request.getfixturevalue("postgres").new_database() if request.config.getoption("postgres") else None


@pytest.fixture
def database(request):
    return _new_database(request)


@pytest.fixture
def new_hub(database):
    """Not yet started."""
    with scratch_hub(database=database) as hub:
        yield hub


@pytest.fixture
def hub(new_hub):
    return new_hub.start()


@pytest.fixture(scope="module")
def module_database(request):
    return _new_database(request)


@pytest.fixture(scope="module")
def new_module_hub(module_database):
    """Not yet started. For a file whose tests can share one hub."""
    with scratch_hub(database=module_database) as hub:
        yield hub


@pytest.fixture
def hub_apart(database):
    with scratch_hub(apart=True, database=database) as hub:
        yield hub.start()


@pytest.fixture
def hub_on_postgres(postgres):
    with scratch_hub(apart=True, database=postgres.new_database()) as hub:
        yield hub.start()


@pytest.fixture(params=["hub", "hub_apart", "hub_on_postgres"])
def any_hub(request):
    return request.getfixturevalue(request.param)
