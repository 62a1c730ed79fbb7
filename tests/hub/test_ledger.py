"""The ledger on one shared hub. Each test has its own plans, agents and folders."""

import json
import os
import re
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from shared.contracts import OPERATIONS
from shared.contracts.ledger import TOOL_SETS
from shared.contracts.tools import TOOLS
from tests.conftest import scratch_hub
from tests.support.ledger import Caller, Stdio
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def hub(request):
    database = request.getfixturevalue("postgres").new_database() if request.config.getoption("postgres") else None
    with scratch_hub(database=database) as hub:
        yield hub.start()


@pytest.fixture
def owner(hub):
    return Caller(hub)


def desk(hub, name):
    agent = hub.agent(name, inbox_only=True)
    return agent, Caller(hub, agent.token())


def notices(agent):
    return [item["text"] for item in agent.inbox()]


def test_a_visitor_works_through_a_plan_and_keeps_its_evidence(hub, owner, tmp_path):
    project, config = hub.folder("visited"), tmp_path / ".claude"
    files = {
        f"sessions/{os.getpid()}.json": {"sessionId": "the-transcript", "name": "brave-otter", "cwd": str(project)},
        "ide/1111.lock": {"pid": os.getpid(), "workspaceFolders": ["/elsewhere"], "authToken": "ide-secret"},
        "ide/2222.lock": {"pid": os.getpid(), "workspaceFolders": [str(project)], "authToken": "ide-secret"},
        "ide/3333.lock": {"pid": 2**22 + 1, "workspaceFolders": [str(project)], "authToken": "ide-secret"},
        "ide/4444.lock": ["not", "a", "lock"],
    }
    for name, content in files.items():
        (config / name).parent.mkdir(parents=True, exist_ok=True)
        (config / name).write_text(json.dumps(content))
    with Stdio(hub, project, HOME=str(tmp_path)) as call:
        listed = call.ask("tools/list")["tools"]
        assert [tool["name"] for tool in listed] == [name for tools in TOOL_SETS.values() for name in tools]
        assert len(json.dumps(listed)) / 3 < 3000
        session = call("open_session")
        assert call("open_session")["id"] == session["id"] and session["name"] == "brave-otter"
        known = {name: tuple(each.values()) for name, each in session["ids"].items()}
        assert known["pid"] == (str(call.process.pid), "self")
        assert known["cli_pid"] == known["window_pid"] == (str(os.getpid()), "ppid-walk")
        assert (known["transcript"], known["window"]) == (("the-transcript", "presence"), ("2222", "lockfile"))

        plan = call("create_plan", title="Visit")
        first = call("create_task", plan_id=plan["id"], goal="First")
        second = call("create_task", plan_id=plan["id"], goal="Second", parent="1", dependsOn=[first["id"]])
        assert (plan["project"], second["address"], second["ready"]) == ("visited", "1.1", False)
        assert call("take_task", plan_id=plan["id"])["id"] == first["id"]
        assert call("claim_files", paths=["a.py"])["items"][0]["path"] == str(project / "a.py")
        assert call("set_status", id=first["id"], status="Done", result="Yes")["unblocked"] == [second["id"]]
        call("set_status", id=second["id"], status="active")
        receipt = call("close_session")["receipt"]
    counts = {"tasks_created": 2, "tasks_completed": 1, "tasks_still_active": 1, "files_claimed": 1}
    assert counts.items() <= receipt.items()
    assert owner("GET", f"/tasks/{second['id']}")["status"] == "active"
    assert owner("GET", f"/sessions/{session['id']}")["status"] == "completed"
    assert b"ide-secret" not in Path(hub.json("ledger", "snapshot")["path"]).read_bytes()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_visitor_that_no_terminal_sees_reports_its_own_end(hub, owner, tmp_path, ending):
    (tmp_path / "sitecustomize.py").write_text(
        "from shared import processes\nprocesses.namespace = lambda: 'outside the container'\n"
    )
    with Stdio(hub, tmp_path, PYTHONPATH=str(tmp_path)) as call:
        session = call("open_session")["id"]
        call.process.send_signal(ending)
        assert call.process.wait() == 128 + ending
    assert owner("GET", f"/sessions/{session}")["status"] == "reaped"


def test_a_visitor_is_refused_everything_else(hub, owner):
    visitor = Caller(hub, owner("POST", "/visitors")["token"])
    routes = [each.route for each in OPERATIONS if each.route and each.callers != "visitors"]
    for route in [*routes, "GET /api/stream", "GET /metrics", "GET /docs", "GET /openapi.json"]:
        method, path = re.sub(r"{\w+}", "x", route).split()
        response = hub.api.request(method, path, headers=visitor.headers)
        assert (route, response.status_code) == (route, 403)
    with Stdio(hub, hub.root) as call:
        for name in TOOLS.keys() - {name for tools in TOOL_SETS.values() for name in tools}:
            assert "for the ledger alone" in call.refusal(name)
        theirs = owner("POST", "/sessions")["id"]
        assert "leave the id out" in call.refusal("close_session", id=theirs)


def test_of_many_who_take_one_task_one_wins(hub, owner):
    racers = {f"racer{number}": desk(hub, f"racer{number}")[1] for number in range(6)}
    task = owner.task(plan := owner.plan())
    with ThreadPoolExecutor(6) as pool:
        replies = [
            *pool.map(lambda each: each.request("POST", f"/tasks/{task}/status", status="active"), racers.values())
        ]
        (winner,) = [reply.json()["holder"] for reply in replies if reply.status_code == 200]
        assert [reply.status_code for reply in replies if f"held by {winner} " in reply.text] == [409] * 5
        rest = {owner.task(plan) for _ in racers}
        assert set(pool.map(lambda each: each("POST", "/take", plan_id=plan)["id"], racers.values())) == rest
    assert "No task is ready" in owner.refusal("POST", "/take", plan_id=plan)


def test_dependencies_gate_refuse_cycles_and_tell_the_owner(hub, owner):
    waiter, _ = desk(hub, "waiter")
    plan = owner.plan()
    a = owner.task(plan, "A")
    b = owner.task(plan, "B", depends_on=[a])
    c = owner.task(plan, "C", depends_on=["1", "2"], owner="Waiter", issue="https://github.com/Acme/Shop/issues/12#top")
    path = f"1 ({a}) → 2 ({b}) → 1 ({a})"
    assert path in owner.refusal("PATCH", f"/tasks/{a}", depends_on=[b])
    assert f"2 ({b}) is pending" in owner.refusal("POST", f"/tasks/{c}/status", status="active")
    owner.set(a, "completed")
    owner.set(b, "completed")
    (told,) = eventually(lambda: notices(waiter))
    assert c in told and b in told
    assert "No task is ready" in owner.refusal("POST", "/take", plan_id=plan)  # It is the waiter's.
    assert [task["issue"] for task in owner("GET", "/tasks", issue="acme/shop#12")["items"]] == ["acme/shop#12"]


def test_claims_meet_after_normalising_and_both_are_told_once(hub, owner):
    (ann, as_ann), (bob, as_bob) = desk(hub, "ann"), desk(hub, "bob")
    for folder in (".git", "src", "trees/other/.git"):
        (ann.folder / folder).mkdir(parents=True)
    (bob.folder / "link").symlink_to(ann.folder / "src")
    as_ann.set(task := as_ann.task(as_ann.plan(), "Parse the input"), "active")
    assert as_ann.claim("**/*.{py,md}")["collisions"] == []
    assert as_bob.claim("src/a.py", "link/a.txt", "../ann/trees/other/a.py")["collisions"] == []
    for spelling in ("link/a.py", "../ann/src/../src/./a.py"):
        (met,) = as_bob.claim(spelling)["collisions"]
        assert (met["path"], met["holder"], met["task_id"]) == (str(ann.folder / "src/a.py"), "ann", task)
    as_ann.claim("src/a.py")
    assert {"path": met["path"], "holders": ["ann", "bob"]} in owner("GET", "/board")["collisions"]

    assert as_bob("POST", "/claims/release", paths=["link"])["released"] == [
        f"{ann.folder}/src/a.{x}" for x in ("py", "txt")
    ]
    as_bob.claim("link/last.md")
    for agent, other in ((ann, "so does bob, for no task"), (bob, 'so does ann, for task 1 "Parse the input"')):
        eventually(lambda agent=agent: "last.md" in "".join(notices(agent)))
        (told,) = [text for text in notices(agent) if "last.md" not in text]
        assert met["path"] in told and other in told and "since 20" in told
    as_ann.set(task, "completed")
    assert owner.seat("ann")["files"] == []


def test_edits_are_claimed_a_collision_joins_the_turn_and_the_dead_are_reaped(hub, owner):
    one, two, file = hub.agent("one"), hub.agent("two"), hub.folder("common") / "both.py"
    as_one, as_two = Caller(hub, one.token()), Caller(hub, two.token())
    session = eventually(lambda: owner.seat("one"))
    assert as_one("POST", "/sessions")["id"] == session["id"]
    assert owner.seat("one")["ids"]["pid"] == {"value": str(one.pid), "evidence": "self"}
    as_one.set(task := owner.task(owner.plan()), "active")
    one.deliver(f"%%edit {file} %%hold")
    (claim,) = eventually(lambda: owner.seat("one")["files"])
    assert (claim["path"], claim["task_id"], claim["automatic"]) == (str(file), task, True)
    two.deliver(f"%%edit {file}")
    eventually(
        lambda: any("so does one" in text for text in two.submitted()) or "so does one" in str(two.events("hook"))
    )
    calls = iter(range(1, 10_000))
    eventually(lambda: one.script(tool_calls=next(calls)) or "so does two" in str(one.events("hook")), every=0.2)

    os.kill(one.pid, signal.SIGKILL)
    eventually(lambda: owner("GET", f"/sessions/{session['id']}")["status"] == "reaped")
    (orphan,) = [each for each in owner("GET", "/board")["orphaned"] if each["id"] == task]
    assert (orphan["status"], orphan["holder"]) == ("active", "one")
    assert as_two.set(task, "active")["holder"] == "two"
    assert [(each["path"], each["task_id"]) for each in owner.seat("two")["files"]] == [(str(file), task)]


def test_a_plan_is_dormant_only_as_long_as_the_setting_says_so(hub, owner):
    plan = owner.plan()
    hub.set("ledger.dormant_days", 1e-9)
    eventually(lambda: owner("GET", f"/plans/{plan}")["dormant"])
    hub.set("ledger.dormant_days", None)
    eventually(lambda: not owner("GET", f"/plans/{plan}")["dormant"])


def test_the_commands_draw_and_export_a_plan(hub, owner):
    plan = hub.json("plan", "create", "Ship", "<it>")["id"]
    owner.task(plan, 'Say "hi"]\n--> *now*')
    child = hub.json("ledger", "add", plan, "Child", "--parent", "1")["id"]
    last = hub.json("ledger", "add", plan, "Last", "--after", "1,1.1")["id"]
    hub.run("ledger", "status", f"{plan}:1.1", "abandoned", "--reason", "Not needed")
    assert hub.json("ledger", "take", "--plan", plan)["address"] == "1"
    assert hub.run("plan", "show", plan).stdout.splitlines() == [
        "Ship <it> [active]",
        '├── 1 Say "hi"] --> *now* [active, owner]',
        "│   └── 1.1 Child [abandoned, owner]  reason: Not needed",
        "└── 2 Last [blocked]  after: 1, 1.1",
    ]
    markdown = hub.run("plan", "show", plan, "--markdown").stdout
    assert '- [~] 1 Say "hi"\\] --\\> \\*now\\*\n' in markdown and "\n  - [-] 1.1 Child\n" in markdown
    mermaid = hub.run("plan", "show", plan, "--mermaid").stdout
    assert "1 Say #34;hi#34;#93; --#62; #42;now#42;" in mermaid and f"t_{child} --> t_{last}" in mermaid
    hub.run("ledger", "claim", "new/", cwd=hub.folder("drawn"))
    assert f"  file {hub.folder('drawn')}/new/** (claimed)" in hub.run("board").stdout
    assert "has open tasks (1, 2)" in hub.refusal("plan", "status", plan, "complete")


def test_a_failing_check_is_one_task(hub, owner):
    folder, check = hub.folder("gated"), ("gate", "--json", "--", "sh", "-c", "echo broken; test -e fixed || exit 3")
    first = hub.run(*check, cwd=folder, check=False)
    task = json.loads(first.stdout)["task"]["id"]
    owner("PATCH", f"/tasks/{task}", notes_append="A note of mine")
    again = json.loads(hub.run(*check, cwd=folder, check=False).stdout)
    assert (first.returncode, first.stderr, again["task"]["id"], again["failures"]) == (3, "broken\n", task, 2)
    assert again["task"]["notes"] == "A note of mine\nFailure 2, with exit code 3:\nbroken"
    (folder / "fixed").touch()
    assert json.loads(hub.run(*check, cwd=folder).stdout)["task"]["status"] == "completed"
    assert len(owner("GET", "/tasks", plan_id=again["task"]["plan_id"])["items"]) == 1


def test_a_snapshot_reopens_and_replaces_nothing(hub, owner, tmp_path):
    task = owner.task(owner.plan(), "Kept")
    taken = hub.json("ledger", "snapshot", file := tmp_path / "ledger.db")
    with closing(sqlite3.connect(file)) as copy:
        goals = dict(copy.execute("SELECT id, goal FROM task"))
    assert (goals[task], len(goals)) == ("Kept", taken["counts"]["tasks"])
    assert "already exists" in hub.refusal("ledger", "snapshot", file)


def test_the_skill_is_printed(hub):
    assert "`take_task" in hub.run("ledger", "skill").stdout


def test_a_projects_items_are_found_however_and_whenever_it_was_named(hub, owner):
    for name in ("C++", "C#", "Billing"):
        assert owner("POST", "/items", title=name, project=name)["project"] == name
    _, as_agent = desk(hub, "billing")
    as_agent("POST", "/items", title="Later", project="BILLING")
    for name, titles in {"c#": ["C#"], "c": [], "Billing": ["Billing", "Later"]}.items():
        assert [each["title"] for each in owner("GET", "/items", project=name)["items"]] == titles


def test_the_task_board_keeps_its_order_and_imports_once(hub, owner):
    (agent, as_agent), plan = desk(hub, "shop"), owner.plan()
    text = "\ufeff# Shop\r\n## Launch\r\n- [X] Old\r\n"
    text += "* [ ] Later (due 5 March 2031)\r\n\ta note\r\n\t- [!] Nested\r\nprose\r\n"
    first = hub.json("task", "import", "-", input=text)
    assert [(each["title"], each["status"], each["due"], each["notes"]) for each in first["added"]] == [
        ("Old", "done", None, ""),
        ("Later", "todo", "2031-03-05", "a note"),
        ("Nested", "blocked", None, ""),
    ]
    assert {(each["project"], each["group"]) for each in first["added"]} == {("shop", "Launch")}
    assert [each["line"] for each in first["skipped"]] == [7]
    hub.run("task", "update", first["added"][2]["id"], "--title", "Renamed", "--note", "More")
    assert owner("POST", "/items/import", markdown=text.replace("\r", ""))["added"] == []

    soon = as_agent("POST", "/items", title="Soon", due="2030-01-01", owner="me", project="SHOP", plan_id=plan)
    assert (soon["owner"], soon["by"], soon["plan_id"]) == (agent.started["id"], "shop", plan)
    everything = hub.json("task", "list", "--all", "--project", "shop")["items"]
    assert [each["title"] for each in everything] == ["Soon", "Later", "Renamed", "Old"]
    assert as_agent("GET", "/items", owner="me")["text"] == f"- [ ] Soon ({soon['id']}, shop, shop, due 2030-01-01)"
    assert len(as_agent("GET", "/items", owner="person", group="launch")["items"]) == 2
    for wrong in ({"links": ["x"] * 21}, {"notes_append": "x" * 4001}, {"due": "01/02/2031"}, {"plan_id": "none"}):
        owner.refusal("PATCH", f"/items/{soon['id']}", **wrong)
    assert hub.json("task", "remove", soon["id"]) == soon
    assert "no item" in owner.refusal("GET", f"/items/{soon['id']}")
