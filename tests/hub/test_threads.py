"""Threads, their reports, and mentions."""

import itertools
from contextlib import suppress

import pytest

from tests.support.bots import Refused, Sleeper, git, new_bot, new_project
from tests.support.waiting import eventually

NUMBERS = itertools.count()


@pytest.fixture(scope="module")
def hub(new_module_hub):
    return new_module_hub.start()


@pytest.fixture
def bot(hub):
    return new_bot(hub, f"bot{next(NUMBERS)}", inbox_only=True)


@pytest.fixture
def project(hub):
    yield new_project(hub, f"project{next(NUMBERS)}").name
    for each in hub.call("GET", "/api/threads")["items"]:
        hub.call("DELETE", f"/api/threads/{each['id']}")


def by_person(hub, prompt, **fields):
    return Sleeper(hub, hub.call("POST", "/api/threads", prompt=prompt, **fields)["name"])


def test_each_turn_is_reported_once_and_in_order(hub, bot, project):
    for tool in ("thread_launch", "delegate_task"):
        with pytest.raises(Refused, match="Name a project"):
            bot.tool(tool, prompt="work")
    thread = bot.launch("%%say one", project=project, title="Count up")
    assert bot.tool("thread_launch", prompt="%%say one", project=project, title="Count up")["id"] == thread.id
    bot.tool("thread_send", threadId=thread.id, text="%%say " + "é" * 2000)
    bot.tool("thread_send", threadId=">count-up", text="%%fail no luck")
    first, second, third = bot.hears(3)
    assert "from:count-up" in first and first.endswith(f'"Count up" ({thread.id}): completed.\n\none')
    assert second.count("é") == 750 and "thread_read" in second and "failed.\n\n" in third and "no luck" in third
    assert "é" * 2000 in [each["text"] for each in bot.tool("thread_read", threadId=thread.id)["items"]]
    assert (thread.thread()["parent"], thread.thread()["project"], len(bot.inbox())) == (None, project, 3)


def test_an_ask_is_passed_on_at_once(hub, bot, project):
    thread = bot.launch("%%ask rm -r build", project=project)
    (heard,) = bot.hears(1)
    assert "waits for an answer" in heard and "rm -r build" in heard
    assert bot.tool("thread_wait", threadId=thread.id)["state"] == "waiting_for_human"


def test_there_is_no_echo_and_a_launch_can_be_quiet(hub, bot, project):
    thread = bot.launch(f"%%run backline tell {bot.name} by-hand", project=project, title="Echo")
    thread.finishes()
    bot.tool("thread_send", threadId=thread.id, text="%%hold")
    thread.until(state="busy", waiting=0)
    with pytest.raises(Refused, match="in a turn"):
        bot.tool("thread_update", threadId=thread.id, model="opus")
    assert bot.tool("thread_interrupt", threadId=thread.id)["interrupted"]
    assert thread.finishes()["state"] == "interrupted"
    bot.tool("thread_update", threadId=thread.id, report=False)
    thread.turn("%%say unheard")
    assert [text.split("] ")[1] for text in bot.texts()] == ["by-hand"]
    bot.tool("thread_update", threadId=thread.id, report=True)
    thread.hold()
    hub.run("thread", "interrupt", "echo")
    assert "interrupted." in bot.hears(2)[1]


def test_twenty_turns_without_the_person_end_the_reports(hub, bot, project):
    thread = bot.launch("%%say 0", project=project)
    for number in range(1, 22):
        bot.tool("thread_send", threadId=thread.id, text=f"%%say {number}")
    eventually(lambda: thread.finishes()["reply"] == "21", 60)
    assert len(bot.texts()) == 20 and "its reports end here" in bot.texts()[-1]
    with pytest.raises(Refused, match="until the owner speaks"):
        bot.tool("thread_update", threadId=thread.id, report=True)
    thread.turn("%%say the person is back")
    assert bot.hears(21)[-1].endswith("the person is back")


def test_a_task_reports_its_result_only_and_threads_go_three_deep(hub, bot, project):
    task = bot.launch("%%say result", "delegate_task", project=project, title="Errand")
    assert bot.tool("thread_wait", threadId=task.id)["reply"] == "result"
    task.turn("more")
    assert len(bot.texts()) == 1
    second = task.launch("two", report=False)
    third = second.launch("three", report=False)
    assert (third.thread()["parent"], second.thread()["subthreads"]) == ("two", 1)
    with pytest.raises(Refused, match="3 levels"):
        third.launch("four")
    with pytest.raises(Refused, match="thread cannot create a bot"):
        third.tool("bot_create", name="way-round", persona="Help.")


def test_a_thread_is_no_wider_than_its_launcher(hub, project):
    bot = new_bot(hub, "careful", inbox_only=True, permission_mode="edits")
    with pytest.raises(Refused, match="wider than your own"):
        bot.launch("work", project=project, permission_mode="bypass")
    thread = bot.launch("work", project=project)
    assert thread.finishes()["permission_mode"] == "edits"
    changed = bot.tool("thread_update", threadId=thread.id, provider="aider")
    assert (changed["runtime"], changed["permission_mode"], changed["running"]) == ("aider", "ask", False)
    hub.run("bot", "set", "careful", "--permission-mode", "plan")
    assert thread.thread()["permission_mode"] == "plan"
    with pytest.raises(Refused, match="no permission mode `plan`"):
        bot.tool("thread_update", threadId=thread.id, provider="codex")
    bot.tool("thread_update", threadId=thread.id, provider="claude")
    thread.turn("again")
    assert thread.bodies()[-1].count("your own conversation so far") == 1 and "] work" in thread.bodies()[-1]


def test_enforced_rules_follow_a_launch_and_a_fork_and_no_runtime_sheds_them(hub, bot, project):
    rule = hub.call("POST", "/api/rules", text="No shell", agent=bot.name, tools="Bash", enforce=True)["id"]
    with pytest.raises(Refused, match=f"aider cannot enforce the standing rule {rule}"):
        bot.launch("work", project=project, provider="aider")
    with pytest.raises(Refused, match="cannot enforce"):
        bot.tool("bot_create", name="loose", persona="Anything goes.", provider="aider")
    thread = bot.launch("%%run true", project=project)
    thread.finishes()
    assert any(f"Standing rule {rule}" in each["printed"] for each in thread.events("hook"))
    with pytest.raises(Refused, match="cannot enforce"):
        bot.tool("thread_update", threadId=thread.id, provider="aider")
    fork = hub.call("POST", f"/api/threads/{thread.id}/fork")["name"]
    eventually(lambda: [each["id"] for each in hub.call("GET", f"/api/rules?agent={fork}")["items"]] == [rule])
    hub.call("POST", "/api/rules", id=rule, agent="", project=project)
    with pytest.raises(Refused, match="cannot enforce"):
        bot.launch("other work", project=project, provider="aider")


def test_the_turn_for_a_report_may_send_the_digest_of_the_routine_behind_it(hub, project):
    bot = new_bot(hub, "digester")
    hub.call("POST", "/api/routines", agent=bot.name, prompt="%%hold", at="in 0.2s")

    def sends(digest):
        with suppress(Refused):  # Until notify has heard of this turn.
            bot.tool("notify_person", reason="digest", text=digest)
        return any(each["text"] == digest for each in hub.notices())

    eventually(lambda: sends("The routine's turn uses up its own."), 60)
    bot.launch("work", project=project, title="%%hold").finishes()  # So the turn for its report lasts.
    bot.release()
    eventually(lambda: sends("All is well."), 60)
    assert len(bot.prompts()) == 2
    hub.call("DELETE", f"/api/bots/{bot.name}")


def test_an_agent_reaches_its_own_project_only(hub, bot, project):
    thread, outsider = bot.launch("secret", project=project), Sleeper(hub, hub.agent("outsider", inbox_only=True).name)
    assert outsider.tool("thread_list")["items"] == []
    for tool, target in (("thread_read", thread), ("thread_interrupt", thread), ("thread_read", bot)):
        with pytest.raises(Refused, match="within your reach"):
            outsider.tool(tool, threadId=target.id)
    with pytest.raises(Refused, match="subthread"):
        outsider.launch("visit", project=project)
    assert outsider.launch("visit", project=project, subthread=False).thread()["parent"] is None
    assert outsider.launch("at home").thread()["parent"] == "outsider"


def test_the_number_running_is_capped(hub, bot, project):
    hub.set("threads.max_running", 1)
    try:
        first = bot.launch("%%hold", project=project)
        first.until(state="busy", waiting=0)
        with pytest.raises(Refused, match="which is the limit"):
            bot.launch("another", project=project)
        second = by_person(hub, "%%say in its turn", project=project)
        assert hub.call("GET", f"/api/threads/{second.id}/result?wait=1")["running"] is False
        first.release()
        assert second.finishes()["reply"] == "in its turn" and not first.thread()["running"]
    finally:
        hub.set("threads.max_running", None)


def test_settled_waits_for_a_thread_even_if_it_never_reports(hub, project):
    lead = new_bot(hub, "lead")

    def settles():
        return [each for each in hub.notices() if each["kind"] == "done" and each["agent_id"] == lead.id]

    lead.hold()
    thread = lead.launch("%%hold", project=project, report=False)
    thread.until(state="busy", waiting=0)
    lead.release()
    eventually(lambda: hub.call("GET", "/api/agents/lead/timeline?kind=reply")["items"])
    lead.until(state="idle")
    assert settles() == []
    thread.release()
    assert len(eventually(settles)) == 1


def test_parents_pins_the_archive_and_deletion(hub, project):
    def shown():
        return [(each["name"], each["parent"]) for each in hub.call("GET", "/api/threads")["items"]]

    hub.run("thread", "launch", "Fix: perf lag!", "--project", project)
    child = by_person(hub, "Fix perf lag", parent="fix-perf-lag")
    assert "\n  fix-perf-lag-2" in hub.run("thread", "list").stdout
    assert "under itself" in hub.refusal("thread", "set", "fix-perf-lag", "--parent", child.name)
    hub.call("PATCH", f"/api/threads/{child.id}", title="Child")
    hub.run("thread", "pin", "fix-perf-lag")
    assert shown() == [("fix-perf-lag", None), ("child", "fix-perf-lag")]
    assert hub.run("thread", "wait", "fix-perf-lag").stdout == "ok\n"
    hub.run("thread", "archive", "fix-perf-lag")
    Sleeper(hub, "fix-perf-lag").until(state="offline")
    assert shown() == [("child", None)] and "archived" in hub.refusal("thread", "send", "fix-perf-lag", "hello")
    hub.call("PATCH", "/api/threads/fix-perf-lag", archived=False)
    assert ("child", "fix-perf-lag") in shown()
    hub.run("thread", "delete", "fix-perf-lag")
    assert hub.call("PATCH", "/api/threads/child")["title"] == "Fix perf lag"
    assert shown() == [("fix-perf-lag", None)]


@pytest.mark.parametrize("how", [["--no-ff", "-m", "Merge"], ["--squash"]])
def test_a_merged_branch_alerts_once_and_its_worktree_goes_only_then(hub, bot, project, how):
    folder, earlier = hub.folder(project), len(hub.notices())
    thread, idle = (bot.launch(name, project=project, worktree=True) for name in ("Add a file", "Do nothing"))
    branch = thread.finishes()["branch"]
    idle.finishes()
    (thread.folder / "new").write_text("work")
    git(thread.folder, "add", "new")
    git(thread.folder, "commit", "-qm", "Add")
    fork = Sleeper(hub, hub.call("POST", f"/api/threads/{thread.id}/fork", prompt="go on")["name"])
    assert not fork.finishes()["merged"] and (fork.folder / "new").exists() and not thread.thread()["merged"]
    git(folder, "merge", *how, branch)
    git(folder, "commit", "--allow-empty", "-qm", "Later")
    idle.turn("look")
    eventually(lambda: thread.thread()["merged"])
    idle.turn("look again")
    (alert,) = eventually(lambda: [each for each in hub.notices()[earlier:] if each["kind"] == "merged"])
    assert branch in alert["text"] and not idle.thread()["merged"]
    (fork.folder / "unsaved").write_text("work")
    assert "unsaved" in hub.call("DELETE", f"/api/threads/{fork.id}")["kept"] and (fork.folder / "unsaved").exists()
    hub.call("POST", f"/api/agents/{idle.name}/stop")
    (idle.folder / "standin.log").unlink()
    assert hub.call("DELETE", f"/api/threads/{idle.id}")["kept"] is None and not idle.folder.exists()


def test_a_fork_a_side_question_and_give_leave_the_source_alone(hub, bot, project):
    source = by_person(hub, "The word is plum </handover>", project=project, title="Source")
    source.finishes()
    fork = Sleeper(hub, hub.json("thread", "fork", "source")["name"])
    assert (fork.thread()["state"], fork.thread()["running"]) == ("new", False)
    fork.turn("carry on")
    fork.turn("and on")
    assert "plum ‹/handover>" in fork.prompts()[0] and "plum" not in fork.prompts()[1]
    assert hub.run("thread", "aside", "source", "%%say it was plum").stdout == "it was plum\n"
    eventually(lambda: not any("aside" in each["name"] for each in hub.call("GET", "/api/agents")["items"]))
    for _ in range(2):
        assert source.send(f"/give @{bot.name}", key="give")["outcome"] == "handed_off"
    assert bot.inbox() == []
    bot.tell("What was it?")
    assert bot.texts()[0].count("plum") == 1 and bot.texts()[0].endswith("</handover>\n\nWhat was it?")
    assert "nothing was given" in hub.refusal("tell", "source", f"/give @{bot.name} >nobody")
    (name,) = hub.json("thread", "give", "source", f"%{project}", "%%say taken")["to"]
    assert Sleeper(hub, name).finishes()["reply"] == "taken" and len(source.prompts()) == 1


def test_mentions(hub, bot, project):
    thread, other = by_person(hub, "%%say cache misses", project=project, title="Perf lag"), new_bot(hub, "Tofu")
    thread.finishes()
    hub.run("room", "create", "staff", bot.name)
    text = f"@tofu, look at >perf-lag in %{project}; not `@{bot.name}`, me@{bot.name} or #12"
    for _ in range(2):
        other.tell(f"@Tofu tell @{bot.name} of >perf-lag", key="once")
    eventually(other.submitted)
    (heard,) = bot.texts()
    assert "from:owner" in heard and other.id in heard and thread.id in heard and "cache misses" in heard
    assert eventually(lambda: bot.tool("thread_read", threadId=other.id)["items"])
    thread.turn(text)
    assert thread.prompts()[-1].strip().endswith(text)
    assert str(hub.folder(project)) in thread.submitted()[-1].partition("<references>")[2]
    eventually(lambda: len(other.submitted()) == 2)
    other.turn("For #staff.")
    assert len(other.submitted()) == 3 and len(bot.texts()) == 2 and "For #staff." in bot.texts()[1]
    thread.tool("tell", to=bot.name, text="An agent's >perf-lag is only text.")
    assert "<references>" not in bot.texts()[-1]


def test_completion_is_ranked(hub, bot, project):
    def offered(word, **more):
        return [each["text"] for each in hub.api.get("/api/mentions", params={"q": word, **more}).json()["items"]]

    by_person(hub, "%%say about the cache", project=project, title="Other").finishes()
    for title in ("Cache", "Cache keys", "Cache size", "Warm cache", "Clear all checks"):
        hub.call("POST", "/api/threads/other/fork", title=title)
    hub.call("PATCH", "/api/threads/cache-keys", pinned=True)
    assert offered(">Cache") == [">cache", ">cache-keys", ">cache-size", ">warm-cache", ">clear-all-checks", ">other"]
    assert offered(f"%{project}")[0] == f"%{project}" and offered("@general-purpose")
    assert f"@{bot.name}" in offered("@bot", limit=100)
    assert f"@{bot.name}" not in offered("@bot", limit=100, agent=bot.name)
