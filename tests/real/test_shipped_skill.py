import json

import pytest

from tests.real.test_capabilities import start
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


@pytest.mark.parametrize("runtime", ["claude", "codex", "gemini", "opencode"])
def test_the_model_is_offered_the_ledgers_skill_and_the_project_is_unchanged(new_hub, model, runtime):
    agent = start(new_hub, model, [runtime]).agent(runtime, runtime=runtime)
    agent.tell("%%say hello")
    eventually(lambda: "Record and share work in Backline" in json.dumps(model.last_request.get(runtime)), 60)
    assert list(agent.folder.iterdir()) == []
