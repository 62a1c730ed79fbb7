"""A routine, a sleeping bot, its memory, a thread, a room and a digest, on Claude Code and Codex."""

import json
import threading

import pytest

from backline.trial import script
from backline.trial.model import Handler
from tests.conftest import scratch_hub
from tests.real.scenarios import LONG
from tests.support import real_clis
from tests.support.bots import Sleeper, new_bot, new_project
from tests.support.waiting import eventually

pytestmark = pytest.mark.real
# The bot's tool calls, in order. None ends a turn.
CALLS = [
    ("memory_recall", {"query": "digest"}),
    ("thread_launch", {"project": "shop", "provider": "codex", "title": "Check", "prompt": "%%slow"}),
    None,
    ("room_post", {"room": "staff", "text": "The shop is checked."}),
    ("notify_person", {"reason": "digest", "text": "All is well."}),
    None,
]


@pytest.mark.timeout(600)
def test_a_routine_leads_to_one_digest_though_the_hub_is_killed(model, monkeypatch):
    calls, usual, usual_answer, this = list(CALLS), script.act, Handler._answer, threading.local()

    def answer(handler, runtime, wire, request):
        # Claude Code also asks a model for titles and suggestions.
        this.is_the_bots = runtime == "claude" and bool(wire.prompt(request) or wire.tool_results(request))
        usual_answer(handler, runtime, wire, request)

    def act(runtime, verb, argument):
        if not this.is_the_bots:
            return usual(runtime, verb, argument)
        call = calls.pop(0)
        return script.Act(call=(f"mcp__backline__{call[0]}", call[1])) if call else script.Act("Done.")

    monkeypatch.setattr(Handler, "_answer", answer)
    monkeypatch.setattr(script, "act", act)
    with scratch_hub(apart=True) as hub:
        trusted = [hub.home_of("terminal") / "terminal" / "homes", hub.folder("shop")]
        hub.environment |= real_clis.install(hub.root / "bin", hub.root / "user", model.url, trusted)
        hub.start().set("bots.idle_seconds", 1)
        new_project(hub, "shop")
        bot, colleague = new_bot(hub, "miso"), new_bot(hub, "tofu", inbox_only=True)
        hub.run("room", "create", "staff", "miso", "tofu")
        bot.tool("memory_save", key="style", kind="pref", text="Keep a digest to three words.")
        bot.tool("routine_set", name="morning", at="in 2s", prompt="Check the shop, and send a digest.")

        assert model.streaming.wait(LONG)
        assert "three words" in json.dumps(model.tool_results[0])
        bot.until(state="offline", within=LONG)
        hub.kill()
        model.release()
        hub.start()

        eventually(lambda: not calls, LONG)
        bot.until(state="offline", waiting=0, resumed=True, within=LONG)
        routine, report = bot.prompts()
        assert "[via:routine" in routine and f'"Check" ({Sleeper(hub, "check").id}): completed' in report
        assert [len(model.prompts(runtime)) for runtime in ("claude", "codex")] == [2, 1]
        (post,) = colleague.texts()
        assert post.endswith("The shop is checked.")
        assert [(each["kind"], each["text"]) for each in hub.notices()] == [("note", "All is well.")]
