"""Real Claude Code and Codex. What the model received is the truth."""

import json
import random
import re
import subprocess

import pytest

from tests.real.scenarios import KINDS, LONG, Trial, asks, body
from tests.support.person import attached
from tests.support.waiting import eventually

pytestmark = pytest.mark.real
each_runtime = pytest.mark.parametrize("runtime", ["claude", "codex"])


def start(hub, runtime):
    agent = hub.agent(runtime, runtime=runtime)
    assert agent.started["state"] == "idle", agent.screen()
    return agent


def draw_claude(hub, full_screen):
    hub.kill()
    hub.environment["CLAUDE_CODE_NO_FLICKER"] = str(int(full_screen))
    hub.start()


@pytest.mark.parametrize("real_hub", [False, True], ids=["one process", "a process per service"], indirect=True)
def test_claude_asks_codex_and_gets_the_answer(real_hub, model):
    settings = real_hub.root / "user" / ".codex" / "config.toml"
    before = settings.read_text()
    claude, codex = start(real_hub, "claude"), start(real_hub, "codex")
    claude.tell("%%tell codex %%tell claude the answer is 42")
    eventually(lambda: len(model.prompts("claude")) == 2, within=60)
    assert re.fullmatch(
        r"\[via:backline from:claude id:\w+\] %%tell claude the answer is 42", model.prompts("codex")[0]
    )
    assert re.fullmatch(r"\[via:backline from:codex id:\w+\] the answer is 42", model.prompts("claude")[1])
    for agent in (claude, codex):
        assert f"You are the agent `{agent.name}`" in json.dumps(model.last_request[agent.name])
        assert list(agent.folder.iterdir()) == []
    assert "backline" not in settings.read_text().replace(before, "").replace(str(real_hub.root), "")
    assert not (real_hub.root / "user" / ".claude" / "settings.json").exists()


@each_runtime
@pytest.mark.timeout(600)
def test_200_mixed_messages_arrive_once_whole_and_in_order(real_hub, model, runtime):
    hub, choose, expected = real_hub, random.Random(runtime), []
    agent = start(hub, runtime)
    numbers = iter(range(200))

    def send(count, condition=None):
        for _ in range(count):
            expected.append(f"{choose.choice(['', 'x ' * 3])}{next(numbers)} {choose.choice(KINDS)}")
            if choose.random() < 0.2:  # So that `!` and `/` also come first.
                number, _, text = expected[-1].rpartition(" ")
                expected[-1] = f"{text} {number}"
            receipt = agent.send(expected[-1])
            assert receipt["outcome"] == "stored"
            assert condition is None or hub.message(receipt["id"])["condition"] == condition

    def begin(directive):
        expected.append(directive)
        agent.deliver(directive)

    def drain():
        agent.until(waiting=0, condition="ready", within=120)

    for _ in range(5):
        send(10)
        drain()

        begin("%%slow")
        assert model.streaming.wait(30)
        send(10, "agent_working")
        model.release()
        drain()

        begin("%%ask")
        agent.until(state="waiting_for_human", reason="permission")
        eventually(lambda: "1. Yes" in agent.screen())
        send(10, "waiting_for_human")
        assert "1. Yes" in agent.screen()
        agent.press("Escape")
        drain()

        agent.type("my draft")
        agent.until(condition="human_typing")
        send(10, "human_typing")
        assert re.search(r"[❯›]\smy draft\s*\n─", agent.screen())
        agent.press("C-u")
        drain()

    assert list(map(body, model.prompts(runtime))) == expected
    assert list(agent.folder.iterdir()) == []
    assert hub.alerts() == []


@each_runtime
def test_a_trust_dialog_is_named_and_left_alone(real_hub, runtime):
    subprocess.run(["git", "init", "-q"], cwd=real_hub.folder("untrusted"), check=True)  # Codex asks only there.
    agent = real_hub.agent("untrusted", runtime=runtime)
    assert (agent.started["state"], agent.started["reason"]) == ("waiting_for_human", "question")
    assert "trust this folder" in agent.started["detail"]
    assert agent.send("hello", priority=True)["condition"] == "waiting_for_human"
    assert "Trust this folder?" in agent.screen()


@each_runtime
def test_an_interrupt_and_a_limit(real_hub, model, runtime):
    agent = start(real_hub, runtime)
    agent.deliver("%%slow")
    eventually(lambda: "tick" in agent.screen())
    waiting = agent.tell("%%limit")
    agent.press("Escape")
    real_hub.until(waiting, outcome="delivered")
    assert re.search("Credit balance|usage limit", agent.until(state="blocked", reason="quota")["detail"])
    assert agent.send("later")["condition"] == "agent_working"


@each_runtime
def test_the_transcript_confirms_when_the_hook_is_broken(real_hub, model, runtime):
    (real_hub.home / "terminal" / "hook.pl").write_text("")
    agent = start(real_hub, runtime)
    for text in ("short", KINDS[2]):
        assert "transcript" in real_hub.until(agent.tell(text), outcome="delivered", within=60)["detail"]
    eventually(lambda: list(map(body, model.prompts(runtime))) == ["short", KINDS[2]])


@each_runtime
def test_a_plan_is_approved_and_the_brief_outlives_a_compaction(real_hub, model, runtime):
    options = ["--permission-mode", "plan"] if runtime == "claude" else []
    trial = Trial(real_hub, model, runtime, real_hub.agent_by_command(runtime, "--runtime", runtime, *options))
    if runtime == "codex":
        trial.enter_plan_mode()
    trial.arrives(trial.agent.tell("%%plan"))
    (ask,) = eventually(lambda: asks(real_hub), LONG)
    assert ask["kind"] == "plan"
    trial.answer("approve", ask)
    eventually(lambda: re.search("User has approved|Implement the plan", str([model.tool_results, model.turns])), LONG)
    trial.rests()

    trial.type_in("/compact")
    eventually(lambda: re.search("(?i)compacted", trial.agent.screen()), LONG)
    trial.arrives(trial.agent.tell("afterwards"))
    assert f"You are the agent `{runtime}`" in trial.request()


def test_only_the_owner_can_pull_a_file_into_claudes_prompt(real_hub, model):
    claude, other = start(real_hub, "claude"), real_hub.agent("other", inbox_only=True)
    (claude.folder / "secret.txt").write_text("marked contents")
    text = f'see @secret.txt @./secret.txt\n@"secret.txt" 。@secret.txt (@secret.txt) \u200b@{claude.folder}/secret.txt'
    for variant in (text, text + "\n" * 4 + "end"):
        real_hub.run("tell", "claude", variant, environment={"BACKLINE_TOKEN": other.token()})
    eventually(lambda: len(model.turns) == 2)
    assert "marked contents" not in json.dumps(model.last_request)
    claude.tell("see @secret.txt")
    eventually(lambda: "marked contents" in json.dumps(model.last_request))


def test_the_largest_messages(real_hub, model):
    claude, codex = start(real_hub, "claude"), start(real_hub, "codex")
    text = "abcdefghi " * 99_999 + "the finish"
    for agent in (claude, codex):
        real_hub.until(agent.tell(text), outcome="delivered", within=120)
        assert body(eventually(lambda: model.prompts(agent.name), within=60)[0]) == text  # noqa: B023
    assert "at most" in real_hub.until(codex.tell("x" * 2**20), outcome="failed", within=60)["detail"]
    assert eventually(real_hub.alerts)[0]["kind"] == "failed_delivery"


@each_runtime
def test_a_person_reading_the_clis_own_history_is_left_there(real_hub, runtime):
    draw_claude(real_hub, full_screen=True)
    agent = start(real_hub, runtime)
    for _ in range(2):
        agent.deliver(KINDS[2])
        agent.until(condition="ready")
    with attached(agent):
        for into, out in {"claude": [("PageUp", "C-End"), ("C-o", "C-o")], "codex": [("PageUp", "Escape")]}[runtime]:
            agent.press(into)
            agent.until(condition="human_reading")
            waiting = agent.send(f"after {into}", priority=True)
            assert waiting["condition"] == "human_reading"
            agent.press(out)
            real_hub.until(waiting["id"], outcome="delivered")
            agent.until(condition="ready")


@each_runtime
def test_a_text_taller_than_a_small_pane(real_hub, model, runtime):
    draw_claude(real_hub, full_screen=False)
    agent = start(real_hub, runtime)
    agent.tmux("resize-window", "-x", "60", "-y", "14")
    texts = [" ".join(f"word{number:03}," for number in range(78)), "日本語のテキスト、한국어。" * 55]
    for text in texts:
        agent.deliver(text)
    eventually(lambda: list(map(body, model.prompts(runtime))) == texts)
