import pytest

from tests.conftest import scratch_hub
from tests.support import real_clis
from tests.support.standin_model import StandinModel


@pytest.fixture
def model():
    with StandinModel() as model:
        yield model


@pytest.fixture
def real_hub(request, model):
    """Folders named `claude` and `codex` are trusted. Parametrise it with True for a process per service."""
    with scratch_hub(apart=getattr(request, "param", False)) as hub:
        trusted = [hub.folder(name) for name in real_clis.PROGRAMS]
        hub.environment |= real_clis.install(hub.root / "bin", hub.root / "user", model.url, trusted)
        yield hub.start()
