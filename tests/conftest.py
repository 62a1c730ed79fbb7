import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.hub import Hub

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=300)
settings.load_profile("seeded")


@contextmanager
def scratch_hub(apart=False):
    root = Path(tempfile.mkdtemp(prefix="backline-")).resolve()
    hub = Hub(root, apart)
    try:
        yield hub
    finally:
        hub.close()
        logs = hub.logs()
        print(logs)
        shutil.rmtree(root, ignore_errors=True)
    assert "traceback" not in logs.lower() or "planted" in logs


@pytest.fixture
def new_hub():
    """Not yet started."""
    with scratch_hub() as hub:
        yield hub


@pytest.fixture
def hub(new_hub):
    return new_hub.start()


@pytest.fixture
def hub_apart():
    with scratch_hub(apart=True) as hub:
        yield hub.start()


@pytest.fixture(params=["one process", "a process per service"])
def any_hub(request):
    return request.getfixturevalue("hub" if request.param == "one process" else "hub_apart")
