"""An agent's life on real CLIs, through the commands. What the model received is the truth."""

import json
import os
import signal
from contextlib import suppress
from subprocess import CalledProcessError

import pytest

from tests.support import real_clis
from tests.support.person import attached
from tests.support.waiting import eventually

pytestmark = pytest.mark.real
RUNTIMES = ["claude", "codex"]


def process_of(agent):
    return int(agent.tmux("display-message", "-p", "#{pane_pid}"))


def seen_by(model, runtime):
    return json.dumps(model.last_request[runtime])


@pytest.mark.parametrize("runtime", [*RUNTIMES, "opencode"])
def test_leaving_is_a_stop_and_a_shutdown_is_not(new_hub, model, runtime):
    hub = new_hub
    hub.environment |= real_clis.install(
        hub.root / "bin", hub.root / "user", model.url, [hub.folder(runtime)], [runtime]
    )
    agent = hub.start().agent(runtime, runtime=runtime)

    def enter():
        with suppress(CalledProcessError):  # It has just gone.
            agent.press("Enter")

    with attached(agent):
        agent.type("/exit")
        eventually(lambda: "/exit" in agent.screen())
        eventually(lambda: agent.inspect()["state"] == "offline" or enter(), within=60, every=2)
    assert hub.alerts() == [] and not agent.inspect()["was_running"]

    again = hub.agent(runtime)
    os.kill(process_of(again), signal.SIGTERM)  # As a shutdown would.
    again.until(state="offline", was_running=True, within=60)


@pytest.mark.parametrize("real_hub", [False, True], ids=["one process", "a process per service"], indirect=True)
def test_after_a_reboot_each_is_back_in_its_conversation_and_gets_what_waited(real_hub, model):
    hub, agents = real_hub, [real_hub.agent(runtime, runtime=runtime) for runtime in RUNTIMES]
    for agent in agents:
        hub.run("tell", agent.name, "--wait", f"remember {agent.name}")
        agent.type("a draft")
        agent.until(condition="human_typing", within=60)
    # A CLI writes its transcript late, and resumes only what is there. Usage is read from the same file.
    eventually(lambda: len({day["agent"] for day in hub.call("GET", "/api/usage")["items"]}) == 2, within=60)
    waiting = [agent.tell(f"waited {number}") for agent in agents for number in range(2)]
    processes = [hub.tmux_pid(), *map(process_of, agents)]
    hub.kill()
    for pid in reversed(processes):
        os.kill(pid, signal.SIGKILL)

    hub.start()
    assert [each["agent"]["resumed"] for each in hub.json("agent", "resume", "--all")["items"]] == [True, True]
    for message in waiting:
        assert hub.call("GET", f"/api/messages/{message}/reply?wait=60")["reply"] == "ok"
    for runtime in RUNTIMES:
        said = [f"remember {runtime}", "waited 0", "waited 1"]
        assert [" ".join(prompt.split()[-2:]) for prompt in model.prompts(runtime)] == said
        assert [seen_by(model, runtime).count(text) for text in said] == [1, 1, 1]
