"""An agent's life on real CLIs, through the commands. What the model received is the truth."""

import json
import os
import re
import signal
from contextlib import suppress
from functools import partial
from subprocess import CalledProcessError

import psutil
import pytest

from backline.trial import wires
from tests.conftest import scratch_hub
from tests.real.scenarios import LONG, body
from tests.support import real_clis
from tests.support.person import attached
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


def process_of(agent):
    return int(agent.tmux("display-message", "-p", "#{pane_pid}"))


def seen_by(model, runtime):
    return json.dumps(model.last_request[runtime])


@pytest.mark.parametrize("runtime", ["claude", "codex", "opencode"])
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


@pytest.mark.timeout(1500)
@pytest.mark.parametrize(
    ("apart", "runtimes"),
    [(False, list(real_clis.PROGRAMS)), (True, ["claude", "codex"])],
    ids=["one process", "a process per service"],
)
def test_after_a_reboot_each_is_back_in_its_conversation_and_gets_what_waited(model, apart, runtimes):
    with scratch_hub(apart) as hub:
        trusted = list(map(hub.folder, runtimes))
        hub.environment |= real_clis.install(hub.root / "bin", hub.root / "user", model.url, trusted, runtimes)
        hub.start().set("timing.confirm_timeout_seconds", LONG)  # Several CLIs that start at once are slow to report.
        reboot(hub, model, runtimes)


def reboot(hub, model, runtimes):
    agents = [hub.agent(runtime, runtime=runtime) for runtime in runtimes]
    for agent in agents:
        hub.run("tell", agent.name, "--wait", f"remember {agent.name}")
        agent.until(condition="ready", within=LONG)
        agent.type("a draft")
        agent.until(condition="human_typing", within=LONG)
    # A CLI writes its transcript late, and resumes only what is there. Usage is read from the same file.
    eventually(lambda: {day["agent"] for day in hub.call("GET", "/api/usage")["items"]} == set(runtimes), LONG)
    conversations = [agent.inspect()["conversation"] for agent in agents]
    waiting = [agent.tell(f"waited {number}") for agent in agents for number in range(2)]
    processes = [psutil.Process(hub.tmux_pid())]
    processes += processes[0].children(recursive=True)
    hub.kill()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()

    if hub.apart:
        hub.start()
    try:
        resumed = hub.json("agent", "resume", "--all")["items"]
        assert {each["name"]: each["agent"]["resumed"] for each in resumed} == dict.fromkeys(runtimes, True)
        for message in waiting:
            hub.until(message, outcome="delivered", within=LONG)
            assert eventually(partial(reply_to, hub, message), LONG) == "ok"
        assert [agent.inspect()["conversation"] for agent in agents] == conversations
    except BaseException:
        for runtime in runtimes:
            print(hub.run("agent", "peek", runtime, check=False).stdout)
        raise
    finally:
        if not hub.apart:
            hub.run("down")  # The command started this one.
    for runtime in runtimes:
        said = [f"remember {runtime}", "waited 0", "waited 1"]
        assert list(map(body, model.prompts(runtime))) == said
        assert [seen_by(model, runtime).count(text) for text in said] == [1, 1, 1]


def reply_to(hub, message):
    found = hub.call("GET", f"/api/messages/{message}/reply?wait=10")
    return found["reply"] or found["why_not"]


def test_a_subagents_tokens_count_as_its_agents(real_hub, model):
    def output():
        return sum(day["output"] for day in real_hub.call("GET", "/api/usage")["items"])

    def recorded(pattern):
        files = (real_hub.root / "user" / ".claude").glob(f"projects/*/{pattern}")
        return set(re.findall(r'"id":"(msg_\w+)"', "".join(file.read_text() for file in files)))

    real_hub.agent("claude")
    real_hub.run("tell", "claude", "--wait", "%%delegate")
    eventually(lambda: recorded("*/subagents/*.jsonl"), LONG)
    eventually(lambda: output() == len(recorded("**/*.jsonl")) * wires.OUTPUT_TOKENS, LONG)
