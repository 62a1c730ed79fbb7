"""Bots: made, woken, put to sleep, and making projects and other bots."""

import os
import signal
from pathlib import Path

import pytest

from tests.support.bots import Refused, Sleeper, new_bot, new_project
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def hub(new_module_hub):
    return new_module_hub.start()


@pytest.fixture
def drowsy(hub):
    hub.set("bots.idle_seconds", 0.3)
    yield
    hub.set("bots.idle_seconds", None)


def arguments(bot):
    return Path(f"/proc/{bot.pid}/cmdline").read_text()


def test_a_first_bot_is_one_command_away(hub):
    made = hub.json("bot", "create")
    assert (made["name"], made["asleep"], made["mood"], made["pane"]) == ("assistant", True, "sleep", None)
    assert "general-purpose" in made["persona"] and Path(made["dir"]).is_dir()
    assert "already an agent named assistant" in hub.refusal("bot", "create", "Assistant")
    assert "no runtime 'nope'" in hub.refusal("bot", "create", "other", "--runtime", "nope")
    changed = hub.json("bot", "set", "assistant", "--persona-file", "-", "--look", 9, input="\ufeffCook.\r\nWell.\r\n")
    assert (changed["persona"], changed["summary"], changed["look"]["fur"]) == ("Cook.\nWell.", "Cook.", "black")
    assert hub.json("brief", "preview", "assistant")["text"].endswith("Your persona:\nCook.\nWell.")
    assert "asleep" in hub.run("bot", "list").stdout
    assert made["dir"] in hub.run("bot", "remove", "assistant").stdout and Path(made["dir"]).is_dir()
    assert "general-purpose" in hub.json("bot", "create", "--inbox-only")["persona"]


def test_a_refused_option_records_nothing(hub):
    for command in (["bot", "create", "odd"], ["agent", "start", "odd"]):
        assert "no permission mode" in hub.refusal(*command, "--permission-mode", "odd")
        assert hub.api.get("/api/agents/odd").status_code == 404


def test_it_wakes_sleeps_and_resumes_and_alerts_nobody(hub, drowsy):
    bot = new_bot(hub, "miso", persona="You keep the calendar.")
    bot.hold()
    assert "You keep the calendar." in arguments(bot) and "--disallowedTools=Agent,Task" in arguments(bot)
    bot.release()
    first = bot.until(state="offline")["conversation"]
    for number in range(3):
        assert bot.turn(f"%%say {number}") == str(number)
        asleep = bot.until(state="offline")
    assert (asleep["conversation"], asleep["resumed"], asleep["was_running"]) == (first, True, False)
    assert (len(bot.events("start")), len(bot.submitted()), hub.alerts()) == (4, 4, [])


def test_a_message_that_comes_as_it_falls_asleep_is_answered(hub):
    bot = new_bot(hub, "racer")
    hub.set("bots.idle_seconds", 0.1)
    for number in range(6):
        assert bot.turn(f"%%say {number}") == str(number)
        hub.call("GET", f"/api/agents/racer/timeline?kind=steer&wait={0.06 + 0.02 * number}")
    hub.set("bots.idle_seconds", None)
    assert bot.bodies() == [f"%%say {number}" for number in range(6)]


def test_a_draft_keeps_it_awake(hub):
    new_bot(hub, "typed-to").turn("hello")
    bot, other = Sleeper(hub, "typed-to"), new_bot(hub, "left-alone")
    bot.type("half a thought")
    bot.until(condition="human_typing")
    hub.set("bots.idle_seconds", 0.1)
    other.turn("hello")
    other.until(state="offline")
    assert "half a thought" in bot.screen()
    bot.press("C-u")
    bot.until(state="offline")
    hub.set("bots.idle_seconds", None)


def test_a_crashed_bot_waits_for_the_person_and_a_stopped_one_for_a_new_message(hub):
    bot, other = new_bot(hub, "fragile"), new_bot(hub, "sturdy")
    bot.turn("hello")
    os.kill(bot.pid, signal.SIGKILL)
    (alert,) = eventually(hub.alerts)
    waiting = bot.tell("%%hold")
    other.turn("By now the first would have been started.")
    assert (alert["kind"], hub.message(waiting)["condition"], len(bot.events("start"))) == ("dead_agent", "offline", 1)
    assert "fragile" in hub.run("doctor", check=False).stdout
    assert hub.json("agent", "start", "fragile")["resumed"]
    bot.until(state="busy")
    queued = bot.tell("queued")
    hub.run("agent", "stop", "fragile")
    hub.call("PATCH", "/api/bots/fragile", model="opus")
    hub.run("agent", "stop", "sturdy")
    other.turn("And by now.")
    assert hub.message(queued)["condition"] == "offline"
    bot.turn("new")
    assert bot.bodies()[-2:] == ["queued", "new"] and "--model=opus" in arguments(bot)


def test_sub_bots_go_two_levels_down_and_eight_across(hub):
    top = new_bot(hub, "top", inbox_only=True, permission_mode="plan")
    made = [top.tool("bot_create", name=f"sub{number}", persona="Help.") for number in range(8)]
    assert {(each["parent"], each["permission_mode"]) for each in made} == {("top", "plan")}
    with pytest.raises(Refused, match="8 bots"):
        top.tool("bot_create", name="ninth", persona="Help.")
    Sleeper(hub, "sub0").tool("bot_create", name="grandchild", persona="Help.")
    hub.run("bot", "remove", "sub0")
    with pytest.raises(Refused, match="2 levels"):
        Sleeper(hub, "grandchild").tool("bot_create", name="too-deep", persona="Help.")
    assert top.tool("bot_create", name="ninth", persona="Help.")["id"]


def test_a_project_is_asked_for_each_time_unless_allowed_for_the_conversation(hub):
    bot, home = new_bot(hub, "founder", inbox_only=True), hub.root / "user"

    def ask(path, *answer):
        asked = bot.tool("project_create", path=path)
        assert asked["outcome"] == "asked" and bot.tool("project_create", path=path)["id"] == asked["id"]
        heard = len(bot.inbox())
        assert not (home / path.removeprefix("~/")).exists()
        hub.run("agent", *answer, "founder", "--ask", asked["id"])
        return bot.hears(heard + 1)[-1]

    assert "declined" in ask("refused", "deny") and not (home / "refused").exists()
    assert "added the project first" in ask("~/first", "approve") and (home / "first").is_dir()
    assert bot.tool("project_create", path="first")["outcome"] == "exists"
    assert "added the project second" in ask("second", "approve", "--conversation")
    assert bot.tool("project_create", path="third", name="Third One")["project"]["slug"] == "third-one"
    hub.run("project", "remove", "%second")
    assert [each["slug"] for each in bot.tool("project_list")["items"]] == ["first", "third-one"]
    assert "is the project second" in hub.run("project", "add", cwd=home / "second").stdout


def test_a_bot_delegates_and_hears_once_though_the_router_is_killed(hub_apart):
    hub = hub_apart
    folder, bot = new_project(hub, "shop"), new_bot(hub, "miso")
    bot.hold()
    thread = bot.launch("%%hold", project="shop", title="Fix the cart", worktree=True, key="once")
    hub.kill("router")
    hub.start()
    assert not bot.tool("thread_launch", prompt="%%hold", project="shop", key="once")["new"]
    bot.release()
    thread.until(state="busy", waiting=0, within=60)
    bot.until(state="idle")
    assert hub.notices() == []
    hub.kill("router")
    thread.release()
    hub.start()
    eventually(lambda: [each for each in hub.notices() if each["kind"] == "done"], 60)
    assert bot.bodies() == ["%%hold", f'Thread "Fix the cart" ({thread.id}): completed.\n\nok']
    assert thread.folder != folder and thread.bodies() == ["%%hold"] and "from:miso" in thread.submitted()[0]
    assert len(thread.events("start")) == len(hub.notices()) == len(hub.json("thread", "list")["items"]) == 1
