"""Bots on the real CLIs."""

import json

import pytest

from tests.conftest import scratch_hub
from tests.real.scenarios import LONG
from tests.support import real_clis
from tests.support.bots import new_bot

pytestmark = pytest.mark.real
SUBAGENT_TOOLS = {"claude": "Agent", "codex": "spawn_agent", "gemini": "invoke_agent", "opencode": "task"}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("runtime", SUBAGENT_TOOLS)
def test_a_bot_has_its_persona_no_subagents_and_its_conversation_after_a_sleep(model, runtime):
    with scratch_hub() as hub:
        trusted = [hub.home / "terminal" / "homes"]
        hub.environment |= real_clis.install(hub.root / "bin", hub.root / "user", model.url, trusted, [runtime])
        hub.start().set("bots.idle_seconds", 0.5)
        bot = new_bot(hub, "miso", runtime=runtime, persona="You keep bees.")
        for word in ("quince", "medlar"):
            assert hub.run("tell", "miso", f"%%say {word}", "--wait").stdout.strip() == word
            bot.until(state="offline", within=LONG)
        request = json.dumps(model.last_request[runtime])
        assert "quince" in request and "You keep bees." in request
        assert f'"name": "{SUBAGENT_TOOLS[runtime]}"' not in request and '"name": "Workflow"' not in request
        assert hub.alerts() == []
