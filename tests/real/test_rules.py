"""What the model received is the truth, and what a command left on the disk."""

import json

import pytest

from shared.contracts.rules import ENFORCING_RUNTIMES
from tests.real.scenarios import LONG, Trial
from tests.real.test_capabilities import CLIS, start
from tests.support.calling import Caller
from tests.support.waiting import eventually

pytestmark = [pytest.mark.real, pytest.mark.timeout(900)]


@pytest.mark.parametrize("runtime", CLIS)
def test_memory_reaches_the_model_and_a_rule_stops_the_shell(new_hub, model, runtime):
    hub = start(new_hub, model, [runtime])
    hub.call("POST", "/api/rules", text="No shell", tools="Bash", enforce=True, word="ship")
    agent = hub.agent_by_command(
        runtime, "--runtime", runtime, "--permission-mode", "bypass" if runtime != "claude" else "edits"
    )
    trial = Trial(hub, model, runtime, agent)
    hub.call("POST", "/api/memories", agent=runtime, key="tone", kind="pref", text="Dry as toast")
    trial.rests()
    trial.arrives(agent.tell("hello"))
    trial.rests()
    assert "Dry as toast" in trial.request() and "No shell" in trial.request()
    (rule,) = hub.json("rules", "list")["items"]
    assert rule["not_enforced_for"] == ([] if runtime in ENFORCING_RUNTIMES else [runtime])
    if rule["not_enforced_for"]:
        return

    def is_refused(start_turn, file):
        results = len(model.tool_results)
        start_turn(f"%%run touch {file}")
        result = json.dumps(eventually(lambda: model.tool_results[results:], LONG)[-1])
        assert (f"Standing rule {rule['id']}" in result) != (agent.folder / file).exists(), result
        return not (agent.folder / file).exists()

    bot = Caller(hub.agent("bot", inbox_only=True))
    assert not is_refused(lambda run: agent.tell(f"ship {run}"), "by-the-person")
    assert is_refused(lambda run: bot.uses("tell", to=runtime, text=f"ship {run}"), "by-a-bot")
    if runtime == "claude":
        trial.rests()
        trial.type_in("/compact")
        eventually(lambda: "Compacted" in agent.screen(), LONG)
        trial.turn("after the compaction")
        assert "Dry as toast" in trial.request()
        hub.kill()

        def type_in(run):
            agent.type(f"{run} ")
            eventually(lambda: run in agent.screen(), LONG)
            eventually(lambda: agent.press("Enter") or run in model.prompts(runtime)[-1], LONG, every=1)

        assert is_refused(type_in, "with-no-hub")
